//! The real engine and its real SQL on a third host, whose clock, network and faults are simulated.

mod alerts;
mod chaos;
mod clock;
mod disk;
mod fuzz;
mod guarantees;
mod host;
mod imports;
mod mail;
mod protection;
mod query_plans;
mod retention;
mod schedule;
mod secrets;
mod stored_mistakes;

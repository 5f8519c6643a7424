//! The real engine and its real SQL on a third host, whose clock, network and faults are simulated.

mod alerts;
mod chaos;
mod clock;
mod damage;
mod disk;
mod fuzz;
mod guarantees;
mod host;
mod hubs;
mod imports;
mod network;
mod protection;
mod query_plans;
mod retention;
mod scale;
mod schedule;
mod secrets;
mod stored_mistakes;

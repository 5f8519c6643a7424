//! The limits that users can meet. docs/guarantees.md states them.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The largest webhook body, which is GitHub's largest.
pub const BODY_BYTES: usize = 25 * MIB;
/// How far a compressed body is unpacked, to be looked into.
pub const UNPACKED_BYTES: usize = 16 * MIB;
/// The largest form that is looked into. One that holds JSON in `payload` has only the body's limit.
pub const FORM_BYTES: usize = MIB;
pub const FORM_FIELDS: usize = 5000;
/// All headers of one webhook together.
pub const HEADER_BYTES: usize = 32 * KIB;
/// How long an upload may stay silent.
pub const UPLOAD_SILENCE: Duration = Duration::from_secs(5);
/// The average that an upload has to keep up after that time, in bytes a second.
pub const UPLOAD_RATE: usize = 128 * KIB;
/// A sender's id. A longer one is refused, since cutting it could merge two events.
pub const SENDER_ID_BYTES: usize = 512;
/// An event's type. A longer one is cut.
pub const EVENT_TYPE_BYTES: usize = 256;
/// How much of a destination's answer is read and kept.
pub const ANSWER_BYTES: usize = KIB;
/// The body that a template may produce.
pub const TEMPLATE_OUTPUT_BYTES: usize = 256 * KIB;
/// What the templates of one event may produce, counted once for each destination.
pub const TEMPLATED_BYTES_PER_EVENT: usize = 32 * MIB;
/// The same, counted once for each route. These outputs are all in memory until the event's commit.
pub const RENDERED_BYTES_PER_EVENT: usize = 8 * MIB;
/// The text of one filter, key or template.
pub const EXPRESSION_BYTES: usize = 16 * KIB;
/// The JSON body of an API call, and so the size of a config.
pub const API_BODY_BYTES: usize = MIB;
/// The body of one import call: the largest event, with one delivery whose 1,000 answers are all JSON escapes.
pub const IMPORT_BYTES: usize = BODY_BYTES + 8 * MIB;
pub const SOURCES: usize = 500;
pub const DESTINATIONS: usize = 500;
pub const ROUTES: usize = 2000;
/// The names, values and signs in all expressions and templates of a config. They bound its size once compiled.
pub const CONFIG_TERMS: usize = 150_000;
/// Items in one page of a list.
pub const PAGE_ITEMS: u32 = 500;
/// Past this many changed rows, a poll reports a gap: loading a list again is then cheaper for both sides.
pub const CHANGED_ROWS: usize = 300;
pub const HUBS: u8 = 32;
/// How far a signed time may be from the server's clock, either way.
pub const SIGNATURE_TOLERANCE: Duration = Duration::from_secs(300);
/// How long the server holds a poll for changes.
pub const POLL_HOLD: Duration = Duration::from_secs(25);
/// How long senders' ids are kept at least, because Stripe can resend for 30 days.
pub const SENDER_ID_RETENTION: Duration = Duration::from_secs(35 * 86_400);

//! Today's date, which some templates put into the system message.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use minijinja::{Error, ErrorKind};

/// The local time, in a format of C's `strftime`.
pub(super) fn strftime_now(format: &str) -> Result<String, Error> {
    let formatted = now().and_then(|now| jiff::fmt::strtime::format(format, &now));
    formatted.map_err(|cause| Error::new(ErrorKind::InvalidOperation, cause.to_string()))
}

#[cfg(not(target_family = "wasm"))]
fn now() -> Result<ZonedDateTime, jiff::Error> {
    Ok(Timestamp::now().to_zoned_datetime(TimeZone::system()))
}

/// A browser tells the offset from UTC, which spares a database of time zones.
#[cfg(target_family = "wasm")]
fn now() -> Result<ZonedDateTime, jiff::Error> {
    let date = js_sys::Date::new_0();
    let offset = jiff::tz::Offset::from_seconds(-60 * date.get_timezone_offset() as i32)?;
    let now = Timestamp::from_millisecond(date.get_time() as i64)?;
    Ok(now.to_zoned_datetime(TimeZone::fixed(offset)))
}

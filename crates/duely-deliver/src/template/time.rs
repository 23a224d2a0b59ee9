//! The `time` filter.

use jiff::tz::TimeZone;
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, ErrorKind, Value};

pub(super) const FILTER: &str = "time";
const DEFAULT_FORMAT: &str = "%Y-%m-%d %H:%M:%S %:z";

/// Adds `time(tz, format)`. Each argument is optional, and may be given by name.
pub(super) fn add_filter(environment: &mut Environment, default_zone: TimeZone) {
    let filter = move |value: Value, zone: Option<&str>, format: Option<&str>, named: Kwargs| {
        let zone = match zone.or(named.get("tz")?) {
            Some(name) => duely_syntax::parse_zone(name).map_err(invalid)?,
            None => default_zone.clone(),
        };
        let format = format.or(named.get("format")?).unwrap_or(DEFAULT_FORMAT);
        named.assert_all_used()?;
        print(value, zone, format)
    };
    environment.add_filter(FILTER, filter);
}

fn print(value: Value, zone: TimeZone, format: &str) -> Result<Value, Error> {
    // An alert with an odd time is still worth reading, so such a value is printed as it is.
    let Ok(time) = duely_syntax::parse_time(&value.to_string(), &zone) else { return Ok(value) };
    let time = time.to_zoned_datetime(zone);
    jiff::fmt::strtime::format(format, &time).map(Value::from).map_err(invalid)
}

fn invalid(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

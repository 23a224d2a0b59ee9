//! The zone of this machine.
//!
//! Its name comes from where `/etc/localtime` links to. In a container another zone's file is often
//! mounted there, and the name is then wrong.

use std::sync::LazyLock;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ToSpan};

/// The offsets that the local clock follows.
pub fn rules() -> TimeZone {
    static MOUNTED: LazyLock<Option<TimeZone>> =
        LazyLock::new(|| from_file().filter(|file| !agree(file, &TimeZone::system())));
    MOUNTED.clone().unwrap_or_else(TimeZone::system)
}

/// The name by which another machine would find the same rules, if there is one.
pub fn name() -> Option<String> {
    let system = TimeZone::system();
    let name = system.iana_name()?;
    // The machine's own file of that name may be the one that is hidden.
    let named = TimeZoneDatabase::bundled().get(name).ok()?;
    agree(&named, &rules()).then(|| name.into())
}

fn from_file() -> Option<TimeZone> {
    let variable = std::env::var("TZ").unwrap_or_else(|_| "/etc/localtime".into());
    let path = Some(variable.trim_start_matches(':')).filter(|path| path.starts_with('/'))?;
    TimeZone::tzif("Local", &std::fs::read(path).ok()?).ok()
}

/// Whether two zones have the same offset on each day of the coming year.
fn agree(one: &TimeZone, other: &TimeZone) -> bool {
    let mut days = Timestamp::now().series(24.hours()).take(366);
    days.all(|day| one.to_offset(day) == other.to_offset(day))
}

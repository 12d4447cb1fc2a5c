//! A `[[freeze]]` of the settings: the times at which its stacks are not applied.

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::Deserialize;

use crate::people::Applier;
use crate::state_pattern::StatePatterns;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub(super) struct Freeze {
    pub state: Option<StatePatterns>,
    when: When,
    overriders: Vec<Applier>,
}

/// One stretch of a freeze. `until` is no longer part of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FreezePeriod {
    pub from: Timestamp,
    pub until: Timestamp,
    /// Nobody may override it if there are none.
    pub overriders: Vec<Applier>,
}

#[derive(Clone, Debug)]
enum When {
    Once { from: Timestamp, until: Timestamp },
    Weekly(Weekly, TimeZone),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    state: Option<StatePatterns>,
    from: Option<Instant>,
    until: Option<Instant>,
    weekly: Option<Weekly>,
    time_zone: Option<Zone>,
    #[serde(default)]
    overriders: Vec<Applier>,
}

impl Freeze {
    /// The period that has begun by `now`, or else comes next.
    pub fn period_from(&self, now: Timestamp) -> Option<FreezePeriod> {
        let (from, until) = match &self.when {
            When::Once { from, until } => Some((*from, *until)).filter(|_| *until > now)?,
            When::Weekly(weekly, zone) => {
                let today = zone.to_datetime(now).date();
                let days = (-7..=7).filter_map(|offset: i32| today.checked_add(offset.days()).ok());
                days.filter_map(|day| weekly.starting(day, zone)).find(|(_, until)| *until > now)?
            }
        };
        Some(FreezePeriod { from, until, overriders: self.overriders.clone() })
    }
}

impl TryFrom<Written> for Freeze {
    type Error = &'static str;

    fn try_from(Written { state, from, until, weekly, time_zone, overriders }: Written) -> Result<Self, Self::Error> {
        let when = match (from, until, weekly, time_zone) {
            (Some(Instant(from)), Some(Instant(until)), None, None) if from < until => When::Once { from, until },
            (Some(_), Some(_), None, None) => {
                return Err("this freeze ends before it begins; correct `from` or `until`");
            }
            (None, None, Some(weekly), Some(Zone(zone))) => When::Weekly(weekly, zone),
            (None, None, Some(_), None) => {
                return Err("`weekly` needs a `time_zone`, such as \"UTC\" or \"Europe/Paris\"");
            }
            _ => return Err("a freeze has either `from` and `until`, or `weekly` and `time_zone`"),
        };
        Ok(Self { state, when, overriders })
    }
}

/// In quotes, or as TOML's own kind of time.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Instant(Timestamp);

impl TryFrom<toml::Value> for Instant {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.trim().parse().map(Self).map_err(|_| "write a date, a time and an offset, as in \"2027-12-20T00:00:00Z\"")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Zone(TimeZone);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let unknown = |_| format!("{name:?} is not a time zone; write one such as \"UTC\" or \"Europe/Paris\"");
        TimeZone::get(name.trim()).map(Self).map_err(unknown)
    }
}

/// `Fri 15:00 - Mon 08:00`, by the clock on the wall.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Weekly {
    start: (Weekday, Time),
    end: (Weekday, Time),
}

impl Weekly {
    /// `None` unless it begins on that day of the week.
    fn starting(&self, day: Date, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
        let Self { start: (first_day, first_time), end: (last_day, last_time) } = *self;
        let length = match first_day.until(last_day) {
            0 if last_time < first_time => 7,
            days => days,
        };
        let last = Some(day).filter(|day| day.weekday() == first_day)?.checked_add(length.days()).ok()?;
        zone.to_timestamp(day.to_datetime(first_time)).ok().zip(zone.to_timestamp(last.to_datetime(last_time)).ok())
    }
}

impl TryFrom<String> for Weekly {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let ends = text.split_once(['-', '–', '—']).and_then(|(start, end)| moment(start).zip(moment(end)));
        let ends = ends.filter(|(start, end)| start != end).map(|(start, end)| Self { start, end });
        ends.ok_or_else(|| format!("{text:?} is not a part of the week; write it as in \"Fri 15:00 - Mon 08:00\""))
    }
}

fn moment(text: &str) -> Option<(Weekday, Time)> {
    let (day, time) = text.trim().split_once(char::is_whitespace)?;
    let position = DAYS.iter().position(|name| day.len() >= 3 && name.starts_with(&day.to_lowercase()))?;
    let day = Weekday::from_monday_zero_offset(position.try_into().ok()?).ok()?;
    match time.trim() {
        "24:00" => Some((day.next(), Time::midnight())),
        time => Some((day, Time::strptime("%H:%M", time).ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn period(freeze: &str, now: &str) -> Option<String> {
        let period = toml::from_str::<Freeze>(freeze).unwrap().period_from(now.parse().unwrap())?;
        Some(format!("{} {}", period.from, period.until))
    }

    #[test]
    fn a_weekly_freeze_follows_the_clock_on_the_wall() {
        let weekend = "weekly = 'Fri 15:00 - Mon 08:00'\ntime_zone = 'Europe/Paris'";
        // Summer time begins on Sunday, 28 March 2027.
        for now in ["2027-03-22T07:00:00Z", "2027-03-26T14:00:00Z", "2027-03-29T05:59:59Z"] {
            assert_eq!(period(weekend, now).unwrap(), "2027-03-26T14:00:00Z 2027-03-29T06:00:00Z", "{now}");
        }
        assert_eq!(period(weekend, "2027-03-29T06:00:00Z").unwrap(), "2027-04-02T13:00:00Z 2027-04-05T06:00:00Z");
    }

    #[test]
    fn a_weekly_freeze_can_begin_and_end_on_the_same_day_of_the_week() {
        let tuesday =
            |times| period(&format!("weekly = '{times}'\ntime_zone = 'utc'"), "2027-03-23T08:00:00Z").unwrap();
        assert_eq!(tuesday("tuesday 9:00–Tue 24:00"), "2027-03-23T09:00:00Z 2027-03-24T00:00:00Z");
        assert_eq!(tuesday("Tue 17:00 - Tue 09:00"), "2027-03-16T17:00:00Z 2027-03-23T09:00:00Z");
    }

    #[test]
    fn a_freeze_with_dates_is_over_at_its_end() {
        let once = "from = 2027-12-20T01:00:00+01:00\nuntil = '2028-01-03T00:00:00Z'";
        assert_eq!(period(once, "2027-01-01T00:00:00Z").unwrap(), "2027-12-20T00:00:00Z 2028-01-03T00:00:00Z");
        assert_eq!(period(once, "2028-01-03T00:00:00Z"), None);
    }
}

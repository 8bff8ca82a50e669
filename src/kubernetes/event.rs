//! An Event of the core group.

use jiff::Timestamp;
use serde::Deserialize;

use super::metadata::view;
use crate::cluster::Object;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    pub involved_object: InvolvedObject<'a>,
    pub reason: &'a str,
    pub message: &'a str,
    #[serde(borrow)]
    series: Option<Series<'a>>,
    last_timestamp: Option<&'a str>,
    event_time: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InvolvedObject<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series<'a> {
    last_observed_time: Option<&'a str>,
}

impl<'a> Event<'a> {
    pub fn of(event: &'a Object) -> Self {
        view(event, "")
    }

    /// When it last happened. Each of the two Event APIs sets its own fields, and leaves the others null.
    pub fn time(&self) -> Option<Timestamp> {
        let last_of_series = self.series.as_ref().and_then(|series| series.last_observed_time);
        [last_of_series, self.last_timestamp, self.event_time].into_iter().flatten().find_map(|time| time.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_found_whichever_fields_are_null() {
        let time = "'2020-01-01T00:00:00Z'";
        for times in [
            format!("lastTimestamp: {time}, eventTime: null"),
            format!("lastTimestamp: null, eventTime: {time}, series: {{lastObservedTime: null}}"),
            format!("eventTime: '2019-01-01T00:00:00.000001Z', series: {{lastObservedTime: {time}}}"),
        ] {
            let object = Object::example("events", &format!("{{reason: R, {times}}}"));
            let event = Event::of(&object);
            assert_eq!((event.reason, event.time()), ("R", "2020-01-01T00:00:00Z".parse().ok()), "{times}");
        }
    }
}

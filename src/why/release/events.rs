//! The Events of a hook. A Job deletes its pods at its deadline, and only these still tell of them.

use jiff::Timestamp;

use crate::{
    cluster::Object,
    inventory::reader::BestEffortReader,
    kubernetes::event::Event,
    plan::known,
    report::truncate,
    why::causes::pod_status::{PodState, PodStatus},
};

/// A pod's name keeps at least this much of its Job's.
const SHARED_PREFIX: usize = 50;

struct HookEvent {
    /// The name and the uid of the object that it is about.
    name: String,
    uid: String,
    reason: String,
    message: String,
    time: Option<Timestamp>,
}

#[derive(Default)]
pub struct Events(Vec<HookEvent>);

/// What came of a Job's last attempt to create a pod.
#[derive(Debug, PartialEq)]
pub enum Attempt<'a> {
    Refused(&'a str),
    Created(&'a str),
}

impl Events {
    /// Reads the Events of the hook `name`, and of its pods.
    pub async fn read(reader: &BestEffortReader, namespace: &str, name: &str) -> Self {
        let prefix = truncate(name, SHARED_PREFIX);
        let of_the_hook = |object: Object| {
            let event = Event::of(&object);
            let about = &event.involved_object;
            about.name.starts_with(prefix).then(|| HookEvent {
                name: about.name.to_owned(),
                uid: about.uid.to_owned(),
                reason: event.reason.to_owned(),
                message: event.message.to_owned(),
                time: event.time(),
            })
        };
        Self(reader.gather(known::EVENTS, Some(namespace), of_the_hook).await.unwrap_or_default())
    }

    /// Each run of a hook has a Job of the same name, so the uid is given wherever it is known.
    pub fn last_attempt(&self, job: &str, uid: Option<&str>) -> Option<Attempt<'_>> {
        let own = self.0.iter().filter(|event| event.name == job && uid.is_none_or(|uid| uid == event.uid));
        let attempts = own.filter_map(|event| match event.reason.as_str() {
            "FailedCreate" => Some(((event.time, false), Attempt::Refused(&event.message))),
            "SuccessfulCreate" => Some(((event.time, true), Attempt::Created(event.message.rsplit(' ').next()?))),
            _ => None,
        });
        attempts.max_by_key(|(order, _)| *order).map(|(_, attempt)| attempt)
    }

    /// Returns how far a pod got, going by the last Event that shows it.
    pub fn last_status(&self, pod: &str) -> Option<PodStatus> {
        let status = |event: &HookEvent| {
            let state = match event.reason.as_str() {
                "FailedScheduling" => PodState::Unschedulable,
                "Scheduled" => return Some(PodStatus::new(PodState::Starting, "")),
                "Started" => return Some(PodStatus::new(PodState::Running, "")),
                "ErrImageNeverPull" | "InspectFailed" => PodState::ImagePull,
                "Failed" if event.message.starts_with("Failed to pull") => PodState::ImagePull,
                // These only repeat the reason of the Event before them, which has the detail.
                "Failed" if event.message.contains("Image") => return None,
                "Failed" | "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox" => PodState::CannotStart,
                _ => return None,
            };
            Some(PodStatus::new(state, &event.message))
        };
        let statuses =
            self.0.iter().filter(|event| event.name == pod).filter_map(|event| Some((event.time, status(event)?)));
        // The scheduler's times are finer than the kubelet's, so they are compared by the second.
        let order = |(time, status): &(Option<Timestamp>, PodStatus)| {
            let progress = match status.state {
                PodState::Unschedulable => 0,
                PodState::Starting => 1,
                PodState::Running => 3,
                _ => 2,
            };
            (time.map(Timestamp::as_second), progress)
        };
        statuses.max_by_key(order).map(|(_, status)| status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each Event of the object `x` as its second, its reason and its message.
    fn events(events: &[(i64, &str, &str)]) -> Events {
        let event = |(second, reason, message): &(i64, &str, &str)| HookEvent {
            name: "x".into(),
            uid: "this-run".into(),
            reason: (*reason).into(),
            message: (*message).into(),
            time: Timestamp::from_second(*second).ok(),
        };
        Events(events.iter().map(event).collect())
    }

    #[test]
    fn a_refusal_counts_only_if_it_is_of_this_run_and_no_pod_followed() {
        let events = events(&[(2, "SuccessfulCreate", "Created pod: x-abc"), (1, "FailedCreate", "no")]);
        assert_eq!(events.last_attempt("x", Some("this-run")), Some(Attempt::Created("x-abc")));
        assert_eq!(events.last_attempt("x", Some("next-run")), None);
    }

    #[test]
    fn a_pod_is_judged_by_the_furthest_that_it_got() {
        let status = |list: &[_]| events(list).last_status("x").unwrap().to_string();
        let (waiting, scheduled) = ((1, "FailedScheduling", "no node"), (2, "Scheduled", ""));
        assert_eq!(status(&[waiting]), "cannot be scheduled: no node");
        assert_eq!(status(&[waiting, scheduled]), "has not started yet");
        let pulls = [(2, "Failed", "Failed to pull a"), scheduled, (9, "Failed", "Error: ImagePullBackOff")];
        assert_eq!(status(&pulls), "cannot pull its image: Failed to pull a");
    }
}

//! The client's breakpoints, and what it is told of them.
//!
//! They are kept here and not only in the timeline, since they may come before there is one, and
//! they outlive it when another trace is opened.

mod counting;
mod data;
mod requests;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use backspool_debugger::session::{
    BreakpointId, BreakpointSpec, Totals, Trigger, WatchKind, Watched,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::errand::Errand;
use super::error::Result;

/// A reply lists no more places than this.
const MOST_SITES: usize = 100;

/// The breakpoints that one request replaces.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Source(PathBuf),
    Function,
    Instruction,
    Data,
    Exception,
}

/// What a breakpoint is on, as far as that is known without a session.
#[derive(Clone)]
enum Subject {
    Known(Trigger),
    Data(String, WatchKind),
    Invalid(String),
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Conditions {
    condition: Option<String>,
    hit_condition: Option<String>,
    log_message: Option<String>,
}

struct Entry {
    id: BreakpointId,
    /// Tells the same breakpoint in the next request of its group, where it keeps its id.
    key: String,
    subject: Subject,
    conditions: Conditions,
    /// Why the session would not take it.
    refusal: Option<String>,
    /// What the client was last told.
    reply: Value,
}

#[derive(Default)]
pub struct Breakpoints {
    groups: BTreeMap<Group, Vec<Entry>>,
    last_id: u32,
    counting: Option<Errand<Totals>>,
    /// By data id.
    watched: HashMap<String, Watched>,
}

impl Adapter {
    fn replace_breakpoints(
        &mut self,
        group: Group,
        wanted: Vec<(String, Subject, Conditions)>,
    ) -> Result {
        let old = self.breakpoints.groups.remove(&group).unwrap_or_default();
        if let Some(Ok(timeline)) = self.session.0.as_mut().map(|session| session.timeline_mut()) {
            old.iter().for_each(|entry| timeline.remove_breakpoint(entry.id));
        }
        let mut old_ids: HashMap<_, _> =
            old.into_iter().map(|entry| (entry.key, entry.id)).collect();
        let mut entries = Vec::new();
        for (key, subject, conditions) in wanted {
            let id = old_ids.remove(&key).unwrap_or_else(|| {
                self.breakpoints.last_id += 1;
                BreakpointId(self.breakpoints.last_id)
            });
            let mut entry =
                Entry { id, key, subject, conditions, refusal: None, reply: Value::Null };
            entry.refusal = self.install(&entry).err();
            entry.reply = self.reply(&entry);
            entries.push(entry);
        }
        let replies: Vec<_> = entries.iter().map(|entry| &entry.reply).collect();
        let body = json!({"breakpoints": replies});
        self.breakpoints.groups.insert(group, entries);
        Ok(body)
    }

    /// Gives every breakpoint to a new session.
    pub fn install_breakpoints(&mut self) {
        self.stop_counting();
        self.breakpoints.watched.clear();
        let mut groups = std::mem::take(&mut self.breakpoints.groups);
        groups.values_mut().flatten().for_each(|entry| entry.refusal = self.install(entry).err());
        self.breakpoints.groups = groups;
    }

    fn install(&mut self, entry: &Entry) -> std::result::Result<(), String> {
        let trigger = match &entry.subject {
            Subject::Invalid(reason) => return Err(reason.clone()),
            _ if self.session.0.is_none() => return Ok(()),
            Subject::Known(trigger) => trigger.clone(),
            Subject::Data(id, kind) => {
                Trigger::Data(self.watched(id).map_err(|error| error.to_string())?, *kind)
            }
        };
        // Editors send an empty text for a field that the user has cleared.
        let given = |text: &Option<String>| text.clone().filter(|text| !text.trim().is_empty());
        let spec = BreakpointSpec {
            trigger,
            condition: given(&entry.conditions.condition),
            hit_condition: given(&entry.conditions.hit_condition),
            log_message: given(&entry.conditions.log_message),
        };
        let set = || -> Result<_> {
            Ok(self.session.get_mut()?.timeline_mut()?.set_breakpoint(entry.id, spec).map(drop)?)
        };
        set().map_err(|error| error.to_string())
    }

    /// Tells the client of those that have been bound or counted since it last heard.
    pub fn announce_breakpoints(&mut self) {
        let mut groups = std::mem::take(&mut self.breakpoints.groups);
        for entry in groups.values_mut().flatten() {
            let reply = self.reply(entry);
            if reply != entry.reply {
                self.client.event("breakpoint", json!({"reason": "changed", "breakpoint": reply}));
                entry.reply = reply;
            }
        }
        self.breakpoints.groups = groups;
    }

    fn reply(&mut self, entry: &Entry) -> Value {
        let mut reply = json!({"id": entry.id.0, "verified": false});
        match &entry.subject {
            Subject::Known(Trigger::Line { line, .. }) => {
                reply["line"] = self.dialect.line_out(*line).into()
            }
            Subject::Known(Trigger::Instruction(address)) => {
                reply["instructionReference"] = address.to_string().into()
            }
            _ => {}
        }
        let timeline = self.session.0.as_ref().and_then(|session| session.timeline().ok());
        let breakpoint =
            timeline.and_then(|timeline| Some((timeline, timeline.breakpoint(entry.id)?)));
        let (reason, message) = match (&entry.refusal, breakpoint) {
            (Some(refusal), _) => ("failed", refusal.as_str()),
            (None, None) => ("pending", "nothing is open yet"),
            (None, Some((timeline, breakpoint))) if breakpoint.is_pending() => {
                match &breakpoint.spec.trigger {
                    Trigger::Line { path, .. }
                        if !timeline.view().modules.files_matching(path).is_empty() =>
                    {
                        ("failed", "there is no code at or after this line")
                    }
                    _ => ("pending", "no module that is loaded so far has code for it"),
                }
            }
            (None, Some((timeline, breakpoint))) => {
                reply["verified"] = true.into();
                if let Some(total) = timeline.total(breakpoint) {
                    let times = if total == 1 { "time" } else { "times" };
                    reply["message"] = format!("Reached {total} {times} in the recording").into();
                    reply["$__backspool_hits"] = total.into();
                }
                let sites = &breakpoint.known_sites;
                let Some(first) = sites.first() else { return reply };
                reply["instructionReference"] = first.address.to_string().into();
                let locations = sites.iter().take(MOST_SITES).map(|site| {
                    json!({
                        "instructionReference": site.address.to_string(),
                        "function": site.function.as_ref().map(|function| function.name().to_string()),
                        "line": site.place.as_ref().map(|place| self.dialect.line_out(place.line)),
                    })
                });
                reply["$__backspool_locations"] = locations.collect();
                let Some(place) = &first.place else { return reply };
                reply["line"] = self.dialect.line_out(place.line).into();
                match &breakpoint.spec.trigger {
                    Trigger::Line { column: Some(_), .. } => {
                        reply["column"] = self.dialect.column_out(place.column).into()
                    }
                    Trigger::Line { .. } => {}
                    _ => {
                        reply["source"] = self
                            .sources
                            .describe(timeline.view().modules, &first.module, &place.file)
                            .into()
                    }
                }
                return reply;
            }
        };
        (reply["reason"], reply["message"]) = (reason.into(), message.into());
        reply
    }
}

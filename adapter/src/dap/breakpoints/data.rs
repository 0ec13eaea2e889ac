//! Data breakpoints.
//!
//! A data id is `ADDRESS/LENGTH/EXPRESSION`. One that a client has kept from an earlier session is
//! found again by its expression, since the address will have changed.

use backspool_debugger::session::{self, WatchKind, Watched};
use backspool_debugger::target::Span;
use backspool_debugger::values;
use serde::Deserialize;
use serde_json::json;

use super::requests::{Asked, SetArguments};
use super::{Group, Subject};
use crate::dap::adapter::Adapter;
use crate::dap::error::{RequestError, Result};
use crate::dap::memory;

/// So many elements are searched for one whose name is a key, and not its index.
const KEYS_SEARCHED: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InfoArguments {
    name: String,
    variables_reference: Option<u32>,
    frame_id: Option<u32>,
    bytes: Option<u64>,
    as_address: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    data_id: String,
    access_type: Option<AccessType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum AccessType {
    Read,
    Write,
    ReadWrite,
}

impl Adapter {
    pub fn data_breakpoint_info(&mut self, arguments: InfoArguments) -> Result {
        let (watched, expression) = match self.find_data(&arguments) {
            Ok(found) => found,
            Err(error @ (RequestError::Stale(_) | RequestError::NotOpen)) => return Err(error),
            Err(reason) => return Ok(json!({"dataId": null, "description": reason.to_string()})),
        };
        let Span { start, length } = watched.span;
        let id = format!("{start}/{length}/{expression}");
        let is_static = self.session.get()?.view().modules.at(start).is_some();
        let info = json!({
            "dataId": id,
            "description": format!("{} ({length} bytes at {start})", watched.name),
            "accessTypes": ["read", "write", "readWrite"],
            "canPersist": is_static && !expression.is_empty(),
        });
        self.breakpoints.watched.insert(id, watched);
        Ok(info)
    }

    /// The memory that the client means, and an expression for it if there is one.
    fn find_data(&self, arguments: &InfoArguments) -> Result<(Watched, String)> {
        let timeline = self.session.get()?.timeline()?;
        let (name, view) = (&arguments.name, timeline.view());
        let bytes = arguments.bytes.filter(|&bytes| bytes > 0);
        if arguments.as_address == Some(true) {
            let span = Span::new(memory::address(name, None)?, bytes.unwrap_or(1));
            return Ok((Watched::bytes(span)?, String::new()));
        }
        let value = match arguments.variables_reference.filter(|&reference| reference > 0) {
            Some(parent) => self.child(parent, name)?,
            None => {
                view.inspector().evaluate(name, Some(&*self.frame_or_shown(arguments.frame_id)?))?
            }
        };
        let expression = value.evaluate_name().unwrap_or_default().to_owned();
        let watched =
            Watched::value(if expression.is_empty() { name } else { &expression }, value)?;
        match bytes.filter(|&bytes| bytes != watched.span.length) {
            Some(bytes) => {
                Ok((Watched::bytes(Span::new(watched.span.start, bytes))?, String::new()))
            }
            None => Ok((timeline.scoped(watched), expression)),
        }
    }

    fn child(&self, parent: u32, name: &str) -> Result<values::Value> {
        let (container, view) = (self.handles.container(parent)?, self.session.get()?.view());
        let elements = |start, count| {
            let collection = container.elements(view).into_iter();
            collection.flat_map(move |(it, all)| {
                it.indexed_children(&view.inspector(), all.start.max(start), count)
            })
        };
        let index = name.trim_matches(['[', ']', '#']).parse().ok();
        let by_index = index.into_iter().flat_map(|index| elements(index, 1));
        let mut children =
            container.named(view).into_iter().chain(by_index).chain(elements(0, KEYS_SEARCHED));
        let child = children.find(|child| child.name == name);
        Ok(child.ok_or_else(|| session::Error::NotInMemory(name.to_owned()))?.value)
    }

    pub(super) fn watched(&self, id: &str) -> Result<Watched> {
        if let Some(watched) = self.breakpoints.watched.get(id) {
            return Ok(watched.clone());
        }
        match id.splitn(3, '/').collect::<Vec<_>>()[..] {
            [start, length, ""] => Ok(Watched::bytes(Span::new(
                memory::address(start, None)?,
                memory::address(length, None)?.0,
            ))?),
            [_, _, expression] => {
                Ok(self.session.get()?.view().watched(expression, &*self.frame_or_shown(None)?)?)
            }
            _ => Err(RequestError::no_such("data id", id)),
        }
    }

    pub fn set_data_breakpoints(&mut self, arguments: SetArguments<Data>) -> Result {
        let wanted = arguments.breakpoints.into_iter().map(|Asked { place, conditions }| {
            let kind = match place.access_type {
                Some(AccessType::Read) => WatchKind::Read,
                Some(AccessType::ReadWrite) => WatchKind::ReadWrite,
                Some(AccessType::Write) | None => WatchKind::Write,
            };
            (place.data_id.clone(), Subject::Data(place.data_id, kind), conditions)
        });
        self.replace_breakpoints(Group::Data, wanted.collect())
    }
}

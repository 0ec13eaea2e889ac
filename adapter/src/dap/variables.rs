//! Scopes and variables, by the page or in ranges.

use std::ops::Range;
use std::sync::Arc;

use backspool_debugger::session::View;
use backspool_debugger::stack::Frame;
use backspool_debugger::target::{Address, NamedRegister, RegisterFormat};
use backspool_debugger::values::{self, Format, Scope, Variable};
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::Adapter;
use super::error::Result;
use super::handles::{Handle, Handles};
use super::markings::Markings;
use super::stack::FrameArguments;

/// A client that does not page gets ranges in place of more elements than this.
const LONGEST_LIST: u64 = 1000;
/// How many parts a range has.
const FAN_OUT: u64 = 100;
/// The most elements that a client gets in a page of its own choosing.
const LONGEST_PAGE: u64 = 100_000;

/// Anything that has children.
#[derive(Clone)]
pub enum Container {
    Scope(Arc<Frame>, Scope),
    Returned(Variable),
    Value(values::Value),
    Elements(values::Value, Range<u64>),
    Registers(Arc<Frame>),
    RegisterGroup(Arc<[NamedRegister]>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VariablesArguments {
    variables_reference: u32,
    filter: Option<Filter>,
    start: Option<u32>,
    count: Option<u32>,
    format: Option<ValueFormat>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Filter {
    Indexed,
    Named,
}

#[derive(Clone, Copy, Deserialize)]
pub struct ValueFormat {
    hex: Option<bool>,
}

pub fn format_of(asked: Option<ValueFormat>) -> Format {
    Format {
        hexadecimal: asked.is_some_and(|format| format.hex == Some(true)),
        ..Format::default()
    }
}

impl Container {
    /// Those of its children that are values with names.
    pub fn named(&self, view: View<'_>) -> Vec<Variable> {
        match self {
            Self::Scope(frame, scope) => view.inspector().variables(frame, *scope),
            Self::Returned(variable) => vec![variable.clone()],
            Self::Value(value) => value.named_children(&view.inspector()),
            _ => Vec::new(),
        }
    }

    /// The collection that its elements are from, and their indexes there.
    pub fn elements(&self, view: View<'_>) -> Option<(&values::Value, Range<u64>)> {
        match self {
            Self::Value(value) => {
                let brief = Format { width: 0, ..Format::default() };
                Some((value, 0..value.describe(&view.inspector(), brief).indexed))
            }
            Self::Elements(value, range) => Some((value, range.clone())),
            _ => None,
        }
    }
}

fn count_field(count: u64) -> Option<u64> {
    (count > 0).then(|| count.min(i32::MAX as u64))
}

/// Makes the protocol's objects for values, and the references to their children.
pub struct Presenter<'a> {
    pub view: View<'a>,
    pub handles: &'a mut Handles,
    pub markings: &'a mut Markings,
    pub format: Format,
}

impl Presenter<'_> {
    /// The fields that a variable and the result of an evaluation share. `field` names the summary.
    pub fn value(&mut self, value: &values::Value, field: &str) -> Value {
        let description = value.describe(&self.view.inspector(), self.format);
        self.markings.waiting.extend_from_slice(value.markings());
        let has_children = description.named > 0 || description.indexed > 0;
        let reference = has_children.then(|| self.refer(Container::Value(value.clone())));
        let function = description.function.and_then(|address| {
            Some(Handle::Location(
                self.view.modules.at(address)?.clone(),
                self.view.modules.place_at(address)?,
            ))
        });
        json!({
            field: description.summary,
            "type": value.type_name(),
            "variablesReference": reference.unwrap_or(0),
            "namedVariables": count_field(description.named as u64),
            "indexedVariables": count_field(description.indexed),
            "memoryReference": description.memory.map(|address| address.to_string()),
            "valueLocationReference": function.map(|location| self.handles.add(location)),
            "presentationHint": {"attributes": ["readOnly"]},
        })
    }

    fn refer(&mut self, container: Container) -> u32 {
        self.handles.add(Handle::Container(container))
    }

    fn variable(&mut self, variable: Variable, parent: &Container) -> Value {
        let mut shown = self.value(&variable.value, "value");
        shown["name"] = variable.name.into();
        shown["evaluateName"] = variable.value.evaluate_name().into();
        if let (Container::Scope(frame, _), Some(place)) = (parent, variable.declaration)
            && let Some(module) = frame.module()
        {
            shown["declarationLocationReference"] =
                self.handles.add(Handle::Location(module.clone(), place)).into();
        }
        shown
    }

    fn group(&mut self, name: &str, container: Container) -> Value {
        json!({
            "name": name,
            "value": "",
            "variablesReference": self.refer(container),
            "presentationHint": {"kind": "virtual", "attributes": ["readOnly"]},
        })
    }

    fn ranges(&mut self, value: &values::Value, all: Range<u64>) -> Vec<Value> {
        let size = FAN_OUT.pow((all.end - all.start - 1).ilog(FAN_OUT));
        let parts = all
            .clone()
            .step_by(size as usize)
            .map(|start| start..all.end.min(start.saturating_add(size)));
        let group = |part: Range<u64>| {
            let name = format!("[{}..{}]", part.start, part.end - 1);
            let mut group = self.group(&name, Container::Elements(value.clone(), part.clone()));
            group["indexedVariables"] = count_field(part.end - part.start).into();
            group
        };
        parts.map(group).collect()
    }

    /// The children that have names, from `start` on.
    fn named(&mut self, container: &Container, start: usize, count: usize) -> Vec<Value> {
        match container {
            Container::Registers(frame) => {
                let groups = frame.registers().groups().into_iter().skip(start).take(count);
                groups
                    .map(|it| self.group(it.name, Container::RegisterGroup(it.registers.into())))
                    .collect()
            }
            Container::RegisterGroup(registers) => {
                registers.iter().skip(start).take(count).map(register).collect()
            }
            _ => {
                let variables = container.named(self.view).into_iter().skip(start).take(count);
                variables.map(|variable| self.variable(variable, container)).collect()
            }
        }
    }
}

fn register(register: &NamedRegister) -> Value {
    let is_word = matches!(register.format, RegisterFormat::Integer) && register.bytes.len() == 8;
    json!({
        "name": register.name,
        "value": register.to_string(),
        "evaluateName": format!("${}", register.name),
        "variablesReference": 0,
        "memoryReference": is_word.then(|| Address(register.low_bits()).to_string()),
        "presentationHint": {"attributes": ["readOnly"]},
    })
}

impl Adapter {
    pub fn scopes(&mut self, arguments: FrameArguments) -> Result {
        let stop = self.session.get()?.stop();
        let Some(frame) = self.handles.frame(arguments.frame_id)? else {
            return Ok(json!({"scopes": []}));
        };
        let is_top = frame.physical.thread == stop.thread && !frame.physical.is_in_call;
        let returned = stop.returned.clone().filter(|_| is_top).map(|(name, value)| {
            let variable = Variable { name, value, declaration: None };
            ("Return value", Some("returnValue"), Container::Returned(variable))
        });
        let arguments = self.session.get()?.view().inspector().variables(&frame, Scope::Arguments);
        let mut of_frame = [
            ("Arguments", Some("arguments"), Container::Scope(frame.clone(), Scope::Arguments)),
            ("Locals", Some("locals"), Container::Scope(frame.clone(), Scope::Locals)),
            ("Statics", None, Container::Scope(frame.clone(), Scope::Statics)),
            ("Registers", Some("registers"), Container::Registers(frame)),
        ];
        // An editor expands the first scope alone.
        of_frame.swap(0, arguments.is_empty().into());
        let scopes = returned.into_iter().chain(of_frame).map(|(name, hint, container)| {
            json!({
                "name": name,
                "presentationHint": hint,
                "expensive": matches!(container, Container::Scope(_, Scope::Statics)),
                "variablesReference": self.handles.add(Handle::Container(container)),
            })
        });
        Ok(json!({"scopes": scopes.collect::<Vec<_>>()}))
    }

    /// Elements come before named children, so that `start` is an index with or without a filter.
    pub fn variables(&mut self, arguments: VariablesArguments) -> Result {
        let view = self.session.get()?.view();
        let container = self.handles.container(arguments.variables_reference)?;
        let mut presenter = Presenter {
            view,
            handles: &mut self.handles,
            markings: &mut self.markings,
            format: format_of(arguments.format),
        };
        let count = arguments.count.filter(|&count| count > 0).map(u64::from);
        let (mut start, mut room) =
            (u64::from(arguments.start.unwrap_or(0)), count.unwrap_or(u64::MAX));
        let mut variables = Vec::new();
        if let Some((value, all)) =
            container.elements(view).filter(|_| arguments.filter != Some(Filter::Named))
        {
            let first = all.start.saturating_add(start).min(all.end);
            let length = room.min(all.end - first);
            if length > count.map_or(LONGEST_LIST, |_| LONGEST_PAGE) {
                variables = presenter.ranges(value, first..first + length);
            } else {
                let elements = value.indexed_children(&view.inspector(), first, length as usize);
                variables.extend(elements.into_iter().map(|it| presenter.variable(it, &container)));
            }
            (start, room) = (start - (first - all.start), room - length);
        }
        if arguments.filter != Some(Filter::Indexed) {
            variables.extend(presenter.named(&container, start as usize, room as usize));
        }
        Ok(json!({"variables": variables}))
    }
}

//! The requests that set breakpoints on code and exceptions.

use backspool_debugger::session::Trigger;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Conditions, Group, Subject};
use crate::dap::adapter::Adapter;
use crate::dap::capabilities::EXCEPTION_FILTERS;
use crate::dap::error::{RequestError, Result};
use crate::dap::memory;
use crate::dap::sources::SourceArgument;

#[derive(Deserialize)]
pub struct SetArguments<Place> {
    pub(super) breakpoints: Vec<Asked<Place>>,
}

#[derive(Deserialize)]
pub(super) struct Asked<Place> {
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub conditions: Conditions,
}

#[derive(Deserialize)]
pub struct SetSourceArguments {
    source: SourceArgument,
    breakpoints: Option<Vec<Asked<Line>>>,
    lines: Option<Vec<u32>>,
}

#[derive(Deserialize)]
struct Line {
    line: u32,
    column: Option<u32>,
}

#[derive(Deserialize)]
pub struct Function {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instruction {
    instruction_reference: String,
    offset: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetExceptionArguments {
    filters: Vec<String>,
    filter_options: Option<Vec<Asked<Filter>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    filter_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocationsArguments {
    source: SourceArgument,
    line: u32,
    column: Option<u32>,
    end_line: Option<u32>,
    end_column: Option<u32>,
}

fn plain<Place>(place: Place) -> Asked<Place> {
    Asked { place, conditions: Conditions::default() }
}

fn subject(trigger: Result<Trigger>) -> Subject {
    trigger.map_or_else(|error| Subject::Invalid(error.to_string()), Subject::Known)
}

impl Adapter {
    pub fn set_source_breakpoints(&mut self, arguments: SetSourceArguments) -> Result {
        let path = self.source_path(&arguments.source)?;
        self.sources.prefer(&path);
        let lines =
            arguments.lines.into_iter().flatten().map(|line| plain(Line { line, column: None }));
        let wanted =
            arguments.breakpoints.unwrap_or_else(|| lines.collect()).into_iter().map(|asked| {
                let line = self.dialect.line_in(asked.place.line);
                let column = asked.place.column.map(|column| self.dialect.column_in(column));
                let trigger = Trigger::Line { path: path.clone(), line, column };
                (format!("{line}:{column:?}"), Subject::Known(trigger), asked.conditions)
            });
        self.replace_breakpoints(Group::Source(path.clone()), wanted.collect())
    }

    pub fn set_function_breakpoints(&mut self, arguments: SetArguments<Function>) -> Result {
        let wanted = arguments.breakpoints.into_iter().map(|Asked { place, conditions }| {
            (place.name.clone(), Subject::Known(Trigger::Function(place.name)), conditions)
        });
        self.replace_breakpoints(Group::Function, wanted.collect())
    }

    pub fn set_instruction_breakpoints(&mut self, arguments: SetArguments<Instruction>) -> Result {
        let wanted = arguments.breakpoints.into_iter().map(|Asked { place, conditions }| {
            let address = memory::address(&place.instruction_reference, place.offset);
            (format!("{address:?}"), subject(address.map(Trigger::Instruction)), conditions)
        });
        self.replace_breakpoints(Group::Instruction, wanted.collect())
    }

    pub fn set_exception_breakpoints(&mut self, arguments: SetExceptionArguments) -> Result {
        let filters = arguments.filters.into_iter().map(|filter_id| plain(Filter { filter_id }));
        let wanted = filters.chain(arguments.filter_options.into_iter().flatten()).map(|asked| {
            let id = asked.place.filter_id;
            let filter = EXCEPTION_FILTERS.iter().find(|(known, ..)| *known == id);
            let filter = filter.ok_or_else(|| RequestError::no_such("exception filter", &id));
            (id, subject(filter.map(|(.., filter)| Trigger::Exception(*filter))), asked.conditions)
        });
        self.replace_breakpoints(Group::Exception, wanted.collect())
    }

    /// Clients ask this as soon as they show a file, which may be before anything is open.
    pub fn breakpoint_locations(&self, arguments: LocationsArguments) -> Result {
        let (path, dialect) = (self.source_path(&arguments.source)?, &self.dialect);
        let lines = [arguments.line, arguments.end_line.unwrap_or(arguments.line)]
            .map(|it| dialect.line_in(it));
        let first = (lines[0], arguments.column.map_or(0, |column| dialect.column_in(column)));
        let last =
            (lines[1], arguments.end_column.map_or(u32::MAX, |column| dialect.column_in(column)));
        let places = self
            .session
            .0
            .iter()
            .flat_map(|it| it.view().modules.breakpoint_places(&path, first.0..=last.0));
        let places = places
            .filter(|place| (first..=last).contains(&(place.line, place.column.max(1))))
            .map(|place| {
                let column = (place.column > 0).then(|| dialect.column_out(place.column));
                json!({"line": dialect.line_out(place.line), "column": column})
            });
        Ok(json!({"breakpoints": places.collect::<Vec<Value>>()}))
    }
}

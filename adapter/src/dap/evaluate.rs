//! Expressions, and their completion.

use backspool_debugger::expression::CompletionKind;
use serde::Deserialize;
use serde_json::json;

use super::adapter::Adapter;
use super::console;
use super::error::Result;
use super::variables::{Presenter, ValueFormat, format_of};

/// How many bytes of a value are copied, and how many the console prints.
const CLIPBOARD_WIDTH: usize = 1 << 20;
const CONSOLE_WIDTH: usize = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EvaluateArguments {
    expression: String,
    frame_id: Option<u32>,
    context: Option<String>,
    format: Option<ValueFormat>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CompletionsArguments {
    text: String,
    column: u32,
    line: Option<u32>,
    frame_id: Option<u32>,
}

impl Adapter {
    pub fn evaluate(&mut self, arguments: EvaluateArguments) -> Result {
        let frame = self.frame_or_shown(arguments.frame_id)?;
        let (mut expression, mut format) =
            (arguments.expression.trim(), format_of(arguments.format));
        match arguments.context.as_deref().or(self.dialect.is_helix().then_some("repl")) {
            Some("clipboard") => format.width = CLIPBOARD_WIDTH,
            Some("repl") => {
                format.width = CONSOLE_WIDTH;
                match console::parse(expression, self.session.get()?.view(), &frame) {
                    console::Input::Expression(text) => expression = text,
                    console::Input::Command(command, rest) => {
                        let text = self.run_command(command, rest, &frame)?;
                        return Ok(json!({"result": text, "variablesReference": 0}));
                    }
                }
            }
            _ => {}
        }
        let view = self.session.get()?.view();
        let value = view.inspector().evaluate(expression, Some(&frame))?;
        Ok(Presenter { view, handles: &mut self.handles, markings: &mut self.markings, format }
            .value(&value, "result"))
    }

    pub fn completions(&mut self, arguments: CompletionsArguments) -> Result {
        let frame = self.frame_or_shown(arguments.frame_id)?;
        let line = arguments.line.map_or(1, |line| self.dialect.line_in(line)).saturating_sub(1);
        let line = arguments.text.lines().nth(line as usize).unwrap_or_default();
        let cursor = self.dialect.column_in(arguments.column).saturating_sub(1);
        let typed = String::from_utf16_lossy(
            &line.encode_utf16().take(cursor as usize).collect::<Vec<_>>(),
        );
        let (words, expression) = self.complete_command(&typed);
        let inspector = self.session.get()?.view().inspector();
        let names = expression.into_iter().flat_map(|text| {
            let offset = typed.len() - text.len();
            inspector.completions(text, Some(&frame)).into_iter().map(move |name| {
                let kind = match name.kind {
                    CompletionKind::Variable | CompletionKind::Register => "variable",
                    CompletionKind::Field => "field",
                    CompletionKind::Function => "function",
                };
                (name.text, offset + name.start, kind, None)
            })
        });
        let word_start = typed.trim_end_matches(|it: char| it != ' ' && it != '/').len();
        let words = words.into_iter().map(|(word, detail)| (word, word_start, "keyword", detail));
        // `start` is left out: clients disagree on whether it counts from 0 or 1, and they all take
        // `length` to end at the cursor.
        let targets = words.chain(names).map(|(label, start, kind, detail)| {
            let length = typed[start..].encode_utf16().count();
            json!({"label": label, "type": kind, "detail": detail, "length": length})
        });
        Ok(json!({"targets": targets.collect::<Vec<_>>()}))
    }
}

//! What the adapter tells the client that it can do.

use backspool_debugger::session::ExceptionFilter;
use serde_json::{Value, json};

const ALWAYS: [&str; 24] = [
    "supportsBreakpointLocationsRequest",
    "supportsCancelRequest",
    "supportsClipboardContext",
    "supportsCompletionsRequest",
    "supportsConditionalBreakpoints",
    "supportsConfigurationDoneRequest",
    "supportsDataBreakpointBytes",
    "supportsDelayedStackTraceLoading",
    "supportsDisassembleRequest",
    "supportsEvaluateForHovers",
    "supportsExceptionFilterOptions",
    "supportsExceptionInfoRequest",
    "supportsFunctionBreakpoints",
    "supportsHitConditionalBreakpoints",
    "supportsInstructionBreakpoints",
    "supportsLoadedSourcesRequest",
    "supportsLogPoints",
    "supportsModuleSymbolsRequest",
    "supportsModulesRequest",
    "supportsReadMemoryRequest",
    "supportsRestartRequest",
    "supportsSteppingGranularity",
    "supportsTerminateRequest",
    "supportsValueFormattingOptions",
];

/// What a dump cannot do.
const IN_RECORDINGS: [&str; 5] = [
    "supportsDataBreakpoints",
    "supportsGotoTargetsRequest",
    "supportsRestartFrame",
    "supportsStepBack",
    "supportsStepInTargetsRequest",
];

/// The id and label of each filter.
pub const EXCEPTION_FILTERS: [(&str, &str, ExceptionFilter); 3] = [
    ("panic", "Every panic", ExceptionFilter::Panic),
    ("throw", "Every C++ throw", ExceptionFilter::Throw),
    ("signal", "Every signal", ExceptionFilter::Signal),
];

/// Those capabilities that depend on whether time can pass.
pub fn of_motion(can_move: bool) -> Value {
    IN_RECORDINGS.into_iter().map(|name| (name, can_move)).collect()
}

pub fn all() -> Value {
    let names = ALWAYS.into_iter().chain(IN_RECORDINGS);
    let mut capabilities: Value = names.map(|name| (name, true)).collect();
    let filters = EXCEPTION_FILTERS.map(|(filter, label, _)| {
        json!({
            "filter": filter,
            "label": label,
            "default": false,
            "supportsCondition": true,
            "conditionDescription":
                "Parts of its name, message, function, file or module, with commas between. \
                 A part after ! must not occur.",
        })
    });
    capabilities["exceptionBreakpointFilters"] = json!(filters);
    capabilities["completionTriggerCharacters"] = json!([".", ">", ":", "$"]);
    capabilities["$__backspool_version"] = env!("CARGO_PKG_VERSION").into();
    capabilities
}

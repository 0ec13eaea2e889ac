//! Requests of backspool's own: positions, bookmarks, processes and questions.

use std::sync::Arc;

use backspool_debugger::session::{
    Answer, Motion, Question, StopAt, Trigger, choose_process, list_processes,
};
use backspool_debugger::stack::Frame;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adapter::Adapter;
use super::configuration::{Configuration, Process};
use super::error::{RequestError, Result};

#[derive(Deserialize)]
pub struct BookmarksArguments {
    /// A name for the present moment.
    pub add: Option<String>,
    pub remove: Option<String>,
}

impl Adapter {
    pub fn position(&self) -> Result {
        let timeline = self.session.get()?.timeline()?;
        let text = |position| timeline.place(position).to_string();
        let (now, end) = (timeline.position(), timeline.replay().end());
        Ok(json!({
            "position": text(now),
            "seconds": timeline.seconds_at(now),
            "start": text(timeline.replay().start()),
            "end": text(end),
            "endSeconds": timeline.seconds_at(end),
        }))
    }

    pub fn statistics(&self) -> Result {
        let statistics = self.session.get()?.timeline()?.replay().statistics();
        Ok(json!({
            "indexing": statistics.is_indexing,
            "indexedStretches": statistics.indexed_stretches,
            "processesReplayed": statistics.images_started,
            "checkpoints": statistics.checkpoints,
            "checkpointMemory": statistics.checkpoint_memory,
        }))
    }

    pub fn bookmarks(&mut self, arguments: BookmarksArguments) -> Result {
        let timeline = self.session.get_mut()?.timeline_mut()?;
        let now = timeline.position();
        timeline.bookmarks.retain(|name, _| Some(name) != arguments.remove.as_ref());
        timeline.bookmarks.extend(arguments.add.map(|name| (name, now)));
        let bookmarks = timeline.bookmarks.iter();
        let bookmarks = bookmarks
            .map(|(name, at)| json!({"name": name, "position": timeline.place(*at).to_string()}));
        Ok(json!({"bookmarks": bookmarks.collect::<Vec<_>>()}))
    }

    pub fn processes(&self) -> Result {
        let timeline = self.session.get()?.timeline()?;
        Ok(json!({"processes": list_processes(timeline.trace()), "current": timeline.image().0}))
    }

    /// Asks the client to debug another process of the trace beside this one.
    pub fn debug_process(&self, wanted: &str) -> Result<String> {
        let id = choose_process(self.session.get()?.timeline()?.trace(), Some(wanted))?.0;
        let launch = self.launch.as_ref().filter(|_| self.dialect.supports_start_debugging_request);
        let Some(launch) = launch else {
            return Ok(format!(
                "This editor cannot start a second session. Launch again with \"process\": {id}."
            ));
        };
        let mut configuration = json!(Configuration {
            trace: launch.file.clone(),
            process: Some(Process::Id(id)),
            stop_at: None,
            wait: false,
            ..launch.configuration.clone()
        });
        configuration["name"] = format!("Process {id}").into();
        self.client.request(
            "startDebugging",
            json!({"request": "attach", "configuration": configuration}),
        );
        Ok(format!("Opening process {id}."))
    }

    /// The motion to a moment that the user names.
    pub fn destination(&self, name: &str) -> Result<Motion> {
        let session = self.session.get()?;
        let timeline = session.timeline()?;
        let position = match name.strip_prefix('#') {
            Some(number) => {
                let moment = number
                    .parse()
                    .ok()
                    .and_then(|it: usize| self.announced.moments.get(it.checked_sub(1)?));
                Some(moment.ok_or_else(|| RequestError::no_such("answer", name))?)
            }
            None => timeline.bookmarks.get(name),
        };
        match (position, Trigger::at(name)) {
            (Some(position), _) => Ok(Motion::Jump(StopAt::Place(timeline.place(*position)))),
            (None, Trigger::Line { path, line, .. }) => {
                Ok(Motion::GotoLine(session.stop().thread, path, line))
            }
            (None, _) => Ok(Motion::Jump(name.parse()?)),
        }
    }

    /// Answers a request that is named after a question.
    pub fn question(&mut self, command: &str, mut arguments: Map<String, Value>) -> Result {
        let name = command.strip_prefix("__backspool_");
        let name = name.filter(|name| Question::FORMS.iter().any(|form| form.request == *name));
        let name = name.ok_or_else(|| RequestError::UnknownRequest(command.to_owned()))?;
        let frame_id =
            arguments.remove("frameId").map(serde_json::from_value).transpose()?.flatten();
        arguments.insert("question".to_owned(), name.into());
        let question = serde_json::from_value(arguments.into())?;
        Ok(json!(self.ask(&question, &self.frame_or_shown(frame_id)?)?))
    }

    pub fn ask(&mut self, question: &Question, frame: &Arc<Frame>) -> Result<Answer> {
        let _progress = self.progress("Searching the recording");
        let answer = self.session.get_mut()?.timeline_mut()?.ask(question, frame)?;
        self.announced.moments =
            answer.moments.iter().map(|moment| moment.position.position).collect();
        Ok(answer)
    }
}

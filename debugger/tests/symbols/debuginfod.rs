//! The debuginfod client, against a server of the test's own on loopback.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use backspool_debugger::dump::Dump;
use backspool_debugger::symbols::{Locator, SourceOrigin};

use crate::support::{open, run, user_frames};
use crate::{build, null_stack, user_stack};

/// Serves `files` by path. Returns its address, and the paths that it has been asked for.
fn serve(files: HashMap<String, Vec<u8>>) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, requests) =
        (format!("http://{}/", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let log = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let path = percent_encoding::percent_decode_str(head[0].split(' ').nth(1).unwrap())
                .decode_utf8()
                .unwrap();
            log.lock().unwrap().push(path.to_string());
            let (status, body) =
                files.get(&*path).map_or(("404 Not Found", &[][..]), |body| ("200 OK", body));
            write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream.write_all(body).unwrap();
        }
    });
    (url, requests)
}

#[test]
fn missing_files_are_fetched_once_and_only_the_right_ones_kept() {
    let program = build("crash.c", "gcc -g");
    let core = program.kernel_core(&["null"]);
    let (expected, id) = (
        null_stack(&program),
        open(&core).modules().program().unwrap().build_id().unwrap().to_string(),
    );
    for step in
        ["gcc -g -O1 -o other crash.c", "objcopy --only-keep-debug program debug", "strip program"]
    {
        run(&mut program.command(step));
    }
    let take = |name: &str| {
        let bytes = fs::read(program.folder().join(name)).unwrap();
        fs::remove_file(program.folder().join(name)).unwrap();
        bytes
    };
    let path = |kind: &str| format!("/buildid/{id}/{kind}");
    let source_path = path(&format!("source{}", program.source.display()));
    let (wrong, _) = serve([(path("executable"), take("other"))].into());
    let (right, requests) = serve(
        [
            (path("executable"), take("program")),
            (path("debuginfo"), take("debug")),
            (source_path, take("crash.c")),
        ]
        .into(),
    );

    assert!(open(&core).modules().program().unwrap().module().is_none());
    let cache_directory = Some(program.folder().join("cache"));
    let locator =
        Locator { debuginfod_urls: vec![wrong, right], cache_directory, ..Locator::default() };
    for _ in 0..2 {
        let dump = Dump::open(&core, None, locator.clone()).unwrap();
        assert_eq!(user_stack(&dump), expected);
        let frame = &user_frames(&dump)[0];
        let source = frame
            .module()
            .unwrap()
            .module()
            .unwrap()
            .source(&frame.place.as_ref().unwrap().file)
            .unwrap();
        assert_eq!(source.origin, SourceOrigin::Downloaded);
        assert!(fs::read_to_string(source.path.unwrap()).unwrap().contains("the bad store"));
        assert_eq!(
            requests.lock().unwrap().iter().filter(|request| request.contains(&id)).count(),
            3
        );
    }
}

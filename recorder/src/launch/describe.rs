//! The first chunk of a trace.

use std::arch::x86_64::__cpuid;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::time::SystemTime;

use backspool_trace_format::file::Description;
use nix::sys::utsname::uname;

use crate::Options;
use crate::credentials::Environment;

pub fn describe(options: &Options, environment: &Environment) -> Description {
    let directory = std::env::current_dir().unwrap_or_default();
    Description {
        command: options.command.iter().map(|argument| argument.as_bytes().to_vec()).collect(),
        directory: directory.into_os_string().into_vec(),
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
        recorder_version: env!("CARGO_PKG_VERSION").to_owned(),
        seed: options.settings.seed,
        chaos: options.settings.chaos != 0,
        plain_translation: options.settings.plain_translation != 0,
        memory_check_interval: options.settings.memory_check_interval,
        masked_variables: environment.masked.clone(),
        passed_variables: environment.passed.clone(),
        cpu: cpu_brand(),
        estimates: backspool_runtime::Estimates::sample(),
        kernel: uname().map(|name| name.release().to_string_lossy().into()).unwrap_or_default(),
    }
}

fn cpu_brand() -> String {
    let leaves = (0x8000_0002..=0x8000_0004).map(__cpuid);
    let words = leaves.flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
    let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
    String::from_utf8_lossy(&bytes).trim_matches(['\0', ' ']).to_owned()
}

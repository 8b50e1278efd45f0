//! The host's free memory.

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The most bytes that this process could still fill, if the system tells.
pub fn free_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        return None;
    }
    if !cfg!(target_os = "linux") {
        // Other systems make room by growing their swap file, so what is free now says little.
        return Some(system.total_memory());
    }
    let free_in_group = free_in_control_group(&mut system).unwrap_or(u64::MAX);
    Some(system.available_memory().min(free_in_group) + system.free_swap())
}

/// What the limit of the process's cgroup leaves, if it has one.
fn free_in_control_group(system: &mut System) -> Option<u64> {
    let process_id = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[process_id]),
        false,
        ProcessRefreshKind::nothing().without_tasks(),
    );
    let limits = system
        .process(process_id)
        .and_then(|process| process.cgroup_limits())
        .or_else(|| system.cgroup_limits())?;
    // The group's own figure for what is free leaves out the cached files that it would drop.
    Some(limits.total_memory.saturating_sub(limits.rss))
}

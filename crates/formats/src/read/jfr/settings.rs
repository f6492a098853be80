//! The settings of a recording, which say what its samples weigh.

use flamewatch_profile::Time;
use hashbrown::HashMap;

use super::chunk::Chunk;
use crate::input::time;

/// async-profiler states them only in its first chunk, so they hold until they are stated again.
#[derive(Default)]
pub(super) struct Settings {
    /// By the name of an event, and of the setting.
    values: HashMap<(String, String), String>,
    /// Of the present chunk. With `--jfrsync`, a file has the JVM's own chunks too.
    pub is_async_profiler: bool,
    /// async-profiler samples the wall clock.
    pub wall_interval: Option<Time>,
    /// It samples a clock or a counter that runs only while a thread is on a CPU.
    pub has_cpu_sampler: bool,
    /// That sampler's interval, if it is a time.
    pub cpu_interval: Option<Time>,
}

impl Settings {
    /// async-profiler's, for an interval of 0.
    const DEFAULT_CPU_INTERVAL: Time = 10_000_000;
    pub const DEFAULT_WALL_INTERVAL: Time = 50_000_000;

    /// They can lie anywhere in the chunk, so they are read before its other events.
    pub fn update(&mut self, chunk: &Chunk) {
        let metadata = &chunk.metadata;
        for event in chunk.events().flatten().filter(|it| it.declared().name == "jdk.ActiveSetting")
        {
            let of = event.integer("id").and_then(|id| metadata.by_id.get(&(id as u64)));
            if let (Some(&of), Some(name)) = (of, event.text("name")) {
                let key = (metadata.types[of].name.clone(), name.into());
                self.values.insert(key, event.text("value").unwrap_or_default().into());
            }
        }
        self.is_async_profiler = metadata.types.iter().any(|it| it.name.starts_with("profiler."));

        let interval = |name, default| {
            let interval =
                time::checked(self.get("jdk.ExecutionSample", name)?.parse::<i64>().ok()?)?;
            Some(if interval > 0 { interval } else { default })
        };
        let event = self.get("jdk.ActiveRecording", "event").unwrap_or_default();
        let is_clock = ["cpu", "itimer", "ctimer", "cpu-clock"].contains(&event);
        let cpu = interval("interval", Self::DEFAULT_CPU_INTERVAL).filter(|_| is_clock);
        let wall = interval("wall", Self::DEFAULT_WALL_INTERVAL).or(interval(
            "interval",
            Self::DEFAULT_WALL_INTERVAL,
        )
        .filter(|_| event == "wall"));
        self.has_cpu_sampler = !["", "wall"].contains(&event);
        (self.cpu_interval, self.wall_interval) = (cpu, wall);
    }

    fn get(&self, event: &str, name: &str) -> Option<&str> {
        self.values.get(&(event.to_owned(), name.to_owned())).map(String::as_str)
    }

    /// The JVM's own, from `20 ms`.
    pub fn period(&self, event: &str) -> Option<Time> {
        let milliseconds = self.get(event, "period")?.strip_suffix("ms")?.trim().parse().ok()?;
        time::from_milliseconds(milliseconds).filter(|&period| period > 0)
    }

    /// The most events in a second, from `100/s`.
    pub fn throttle(&self, event: &str) -> Option<f64> {
        let (count, unit) = self.get(event, "throttle")?.split_once('/')?;
        let seconds = match unit.trim() {
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        Some(f64::from(count.trim().parse::<u32>().ok()?) / seconds)
    }
}

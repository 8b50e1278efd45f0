//! Notices, warnings and progress, which the caller shows in its own way.

use std::fmt::Display;
use std::sync::Arc;

use kernscope::Spelling;

/// Something that a task has to say while it works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// Something was decided for the user.
    Notice(String),
    /// A result may mislead.
    Warning(String),
    /// Long work has begun, or has got further.
    Progress {
        /// What is being done. A download has no label, since a notice has just named its file.
        label: String,
        /// How much is done.
        done: u64,
        /// How much there is in all.
        total: u64,
        /// What `done` and `total` count.
        unit: ProgressUnit,
    },
    /// That work has ended, whether or not it succeeded.
    ProgressEnded,
}

/// What progress is counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgressUnit {
    /// Bytes of a file.
    Bytes,
    /// Runs, nodes or trials.
    Steps,
}

/// Receives the messages of a task, on any thread.
#[derive(Clone)]
pub struct Listener {
    receive: Arc<dyn Fn(Message) + Send + Sync>,
    spelling: Spelling,
}

impl Listener {
    /// A listener that passes each message to a function.
    pub fn new(receive: impl Fn(Message) + Send + Sync + 'static) -> Self {
        Self {
            receive: Arc::new(receive),
            spelling: Spelling::default(),
        }
    }

    /// Sets how the messages and errors of a task write the options that they advise. The default is as flags.
    #[must_use]
    pub fn spelling(mut self, spelling: Spelling) -> Self {
        self.spelling = spelling;
        self
    }

    /// The one of two ways to write some advice that suits the user.
    pub(crate) fn spelled(&self, flags: &'static str, keywords: &'static str) -> &'static str {
        self.spelling.pick(flags, keywords)
    }

    /// Warns if the times that a task is about to take will mislead.
    pub(crate) fn warn_of_debug_build(&self) {
        if cfg!(debug_assertions) {
            self.notice(
                "this is a debug build, so times on the host are too long; build with --release",
            );
        }
    }

    /// Tells the user of something that was decided for them.
    pub fn notice(&self, text: impl Display) {
        (self.receive)(Message::Notice(text.to_string()));
    }

    /// Tells the user why a result may mislead.
    pub fn warning(&self, text: impl Display) {
        (self.receive)(Message::Warning(text.to_string()));
    }

    /// Starts to report the progress of long work. Only one piece of work reports at a time.
    pub fn progress(&self, unit: ProgressUnit) -> Progress {
        Progress {
            listener: self.clone(),
            unit,
        }
    }
}

/// The progress of one piece of work, which ends when this is dropped.
pub struct Progress {
    listener: Listener,
    unit: ProgressUnit,
}

impl Progress {
    /// Says what is being done, and how far that has got.
    pub fn set(&self, label: &str, done: u64, total: u64) {
        (self.listener.receive)(Message::Progress {
            label: label.to_owned(),
            done,
            total,
            unit: self.unit,
        });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        (self.listener.receive)(Message::ProgressEnded);
    }
}

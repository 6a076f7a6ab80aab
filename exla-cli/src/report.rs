//! All that goes to standard error: warnings, notices, and progress on a terminal.

use std::fmt;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

static SPINNERS_ARE_HIDDEN: AtomicBool = AtomicBool::new(false);

pub fn install() {
    let ours = Targets::new().with_target("exla", Level::INFO);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Reporter).with(ours),
    )
    .expect("`main` sets the only subscriber");
}

/// Unlike `eprintln!`, this does not panic when standard error is closed.
pub fn line(text: fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

pub fn output_failed(error: std::io::Error) -> anyhow::Error {
    anyhow::Error::new(error).context("cannot write to standard output")
}

/// Until what this returns is dropped.
#[cfg(feature = "models")]
pub fn hide_spinners() -> impl Sized {
    SPINNERS_ARE_HIDDEN.store(true, Relaxed);
    scopeguard::guard((), |()| SPINNERS_ARE_HIDDEN.store(false, Relaxed))
}

struct Reporter;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Reporter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let kind = if *event.metadata().level() <= Level::WARN { "warning" } else { "exla" };
        event.record(&mut |_: &tracing::field::Field, message: &dyn fmt::Debug| {
            line(format_args!("{kind}: {message:?}"))
        });
    }

    /// A spinner draws only on a terminal, and only after its first tick, so quick work shows none.
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let template = match attributes.metadata().name() {
            "compile" => "{spinner} compiling, {elapsed}",
            "download" => "{spinner} downloading, {elapsed}",
            _ => return,
        };
        let (ended, ticks) = crossbeam::channel::bounded::<()>(0);
        let ticker = std::thread::spawn(move || {
            let style = ProgressStyle::with_template(template).expect("a valid template");
            let start = || ProgressBar::new_spinner().with_style(style.clone());
            let mut spinner = None;
            while ticks
                .recv_timeout(Duration::from_millis(250))
                .is_err_and(|error| error.is_timeout())
            {
                if !SPINNERS_ARE_HIDDEN.load(Relaxed) {
                    spinner.get_or_insert_with(start).tick();
                }
            }
            if let Some(spinner) = spinner {
                spinner.finish_and_clear();
            }
        });
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(ProgressSign { ended, ticker });
        }
    }

    fn on_close(&self, id: span::Id, context: Context<'_, S>) {
        if let Some(ProgressSign { ended, ticker }) =
            context.span(&id).and_then(|span| span.extensions_mut().remove())
        {
            drop(ended);
            let _ = ticker.join();
        }
    }
}

struct ProgressSign {
    ended: crossbeam::channel::Sender<()>,
    ticker: std::thread::JoinHandle<()>,
}

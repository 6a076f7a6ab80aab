//! What `/metrics` shows. No label holds a client's text, so clients cannot make it grow.

use std::sync::Arc;
use std::time::Instant;

use axum::http::StatusCode;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, Gauge, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, Result, TextEncoder,
};

use super::model::{Kind, Model};

/// The code that nginx made usual for a client that hung up before its answer.
const HUNG_UP: &str = "499";

#[derive(Clone)]
pub(super) struct Metrics {
    requests: CounterVec,
    seconds: HistogramVec,
}

/// Counts one request when it is dropped.
pub(super) struct Count {
    metrics: Metrics,
    /// Empty for a model that does not exist.
    pub model: String,
    start: Instant,
    pub status: Option<StatusCode>,
}

/// The figures of the moment, in a registry for one answer.
struct Snapshot(Registry);

impl Metrics {
    pub fn new() -> Self {
        let make = || -> Result<Self> {
            let requests = Opts::new("exla_requests_total", "Requests to models, by status code.");
            let seconds =
                HistogramOpts::new("exla_request_seconds", "The time to a request's result.")
                    .buckets(prometheus::exponential_buckets(0.000_125, 2.0, 18)?);
            Ok(Self {
                requests: CounterVec::new(requests, &["model", "code"])?,
                seconds: HistogramVec::new(seconds, &["model"])?,
            })
        };
        make().expect("the names are valid")
    }

    pub fn count(&self, model: &str) -> Count {
        Count { metrics: self.clone(), model: model.into(), start: Instant::now(), status: None }
    }

    pub fn text(
        &self,
        models: &[Arc<Model>],
        is_ready: bool,
        request_bytes: usize,
    ) -> Result<String> {
        let now = Snapshot(Registry::new());
        now.add(self.requests.clone())?;
        now.add(self.seconds.clone())?;
        now.add(Gauge::new("exla_ready", "1 while the server is ready.")?)?
            .set(u8::from(is_ready).into());
        let memory = Gauge::new("exla_request_bytes", "The memory that requests hold.")?;
        now.add(memory)?.set(request_bytes as f64);

        let waiting =
            now.for_each_model("exla_waiting_requests", "Requests that wait for a batch.")?;
        let open = now.for_each_model("exla_open_sequences", "Sequences that are open.")?;
        let batches = now.for_each_bucket("exla_batches_total", "Batches that have run.")?;
        let rows = now.for_each_bucket("exla_rows_total", "The requests' rows in them.")?;
        let padding = now.for_each_bucket("exla_padding_rows_total", "Their other rows.")?;
        let seconds =
            now.for_each_bucket("exla_batch_seconds_total", "The time that they took.")?;
        for model in models {
            let name = model.name.as_str();
            let stats = match &model.kind {
                Kind::Batched(batcher) => batcher.stats(),
                Kind::Sequences(sequences) => {
                    open.with_label_values(&[name]).set(sequences.count() as f64);
                    continue;
                }
            };
            waiting.with_label_values(&[name]).set(stats.waiting_calls as f64);
            for bucket in stats.buckets {
                let inputs: Vec<_> = bucket.inputs.iter().map(ToString::to_string).collect();
                let labels = [name, &inputs.join(" ")];
                batches.with_label_values(&labels).inc_by(bucket.runs as f64);
                rows.with_label_values(&labels).inc_by(bucket.rows as f64);
                padding.with_label_values(&labels).inc_by(bucket.padding_rows as f64);
                seconds.with_label_values(&labels).inc_by(bucket.time.as_secs_f64());
            }
        }
        TextEncoder.encode_to_string(&now.0.gather())
    }
}

impl Snapshot {
    fn add<C: Collector + Clone + 'static>(&self, metric: C) -> Result<C> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn for_each_model(&self, name: &str, help: &str) -> Result<GaugeVec> {
        self.add(GaugeVec::new(Opts::new(name, help), &["model"])?)
    }

    fn for_each_bucket(&self, name: &str, help: &str) -> Result<CounterVec> {
        self.add(CounterVec::new(Opts::new(name, help), &["model", "bucket"])?)
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        let code = self.status.as_ref().map_or(HUNG_UP, StatusCode::as_str);
        self.metrics.requests.with_label_values(&[&self.model, code]).inc();
        if self.status == Some(StatusCode::OK) {
            let seconds = self.start.elapsed().as_secs_f64();
            self.metrics.seconds.with_label_values(&[&self.model]).observe(seconds);
        }
    }
}

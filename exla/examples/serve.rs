//! Many async tasks, each with a stream of its own, on one device and one compiled loop.
//!
//! Each task stands for a connection whose noisy readings are smoothed on the device. With the
//! feature `store`, processes that name the same `EXLA_SHARED_CACHE` compile the loop only once.

use std::time::{Duration, Instant};

use exla::prelude::*;
use exla::{Plugin, Result};

const CONNECTIONS: usize = 200;
const READINGS: usize = 100;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = client()?;
    let smooth = |reading: Expr, level: Expr, rate: Expr| {
        let level = level + rate * (reading - level);
        (level, level)
    };
    let rate = client.upload(0.2f32)?;
    let step = client.step(smooth, Typespec::scalar::<f32>(), 0.0f32, &rate)?;
    // A compile blocks, so it is done before the tasks start.
    step.executable(Hooks::new())?;

    let start = Instant::now();
    let tasks: Vec<_> = (0..CONNECTIONS)
        .map(|id| tokio::spawn(connection(step.clone(), rate.clone(), id as f32)))
        .collect();
    let mut worst = 0.0f32;
    for (id, task) in tasks.into_iter().enumerate() {
        worst = worst.max((task.await?? - id as f32).abs());
    }
    println!("{CONNECTIONS} streams took {READINGS} steps each in {:.2?}", start.elapsed());
    println!("each ended within {worst:.2} of its own level; {:?}", client.compile_stats());
    Ok(())
}

async fn connection(step: Step<Tensor, Buffer>, rate: Buffer, true_level: f32) -> Result<f32> {
    let mut stream = step.open(0.0f32, rate)?;
    for reading in 0..READINGS {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let noise = if reading % 2 == 0 { 1.0 } else { -1.0 };
        stream.send(true_level + noise)?;
        let _reply = stream.recv_async().await?;
    }
    stream.done_async().await?.to_host()?.scalar()
}

fn client() -> Result<Client> {
    let builder =
        Client::builder(Plugin::named(std::env::var_os("EXLA_PLUGIN").unwrap_or("cpu".into()))?);
    #[cfg(feature = "store")]
    if let Ok(location) = std::env::var("EXLA_SHARED_CACHE") {
        return builder.shared_cache(exla::store::Store::open(&location)?).build();
    }
    builder.build()
}

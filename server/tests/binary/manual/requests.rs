use flamewatch_annotate::{CategoryPair, Layer, counter, label};
use tracing_subscriber::prelude::*;

fn work(steps: u64) {
    (0..steps).for_each(|step| _ = std::hint::black_box(step));
}

fn main() {
    tracing_subscriber::registry().with(Layer::default().with_tag("route")).init();

    for (served, route) in ["/search", "/cart"].repeat(5).into_iter().enumerate() {
        let _request = tracing::info_span!("request", route).entered();
        {
            let _phase = label("parse", CategoryPair::JavaScriptParsing);
            work(5_000_000);
        }
        tracing::info!("served");
        counter("requests", served as f64 + 1.0);
    }
}

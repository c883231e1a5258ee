//! The replay on one GPU or several. A warp replays one scenario under one particle.

use std::collections::VecDeque;

use super::model::{Model, NODES};
use super::scenario::{Event, Scenario};
use super::space::Space;
use crate::Result;
use crate::backend::arbiter::Turns;
use crate::backend::{Backend, Buffer, Fence, Gpu, Kernel, WARP_LANES};

const REPLAY: Kernel = Kernel {
    cuda: &swarmfit_cuda_kernels::CHURN,
    wgsl: &swarmfit_shaders::CHURN,
    entry: "churn_replay",
    threads: WARP_LANES,
};
/// What a replay keeps of its nodes between launches.
const NODE_STATE_WORDS: usize = 14 * NODES;
/// A launch has at most this many replays and events, so that it ends within milliseconds on a large GPU.
const MAX_WAVE_REPLAYS: usize = 8192;
const MAX_CHUNK_EVENTS: usize = 4096;
/// Lavapipe ends a thread's loops after 65,535 iterations in all, and an event can take about 90.
const MAX_LAVAPIPE_EVENTS: usize = 640;
/// A step that may have to yield keeps this many launches queued, so that the device still never idles.
const QUEUED_LAUNCHES: usize = 2;

/// The kernels' `Args`.
#[derive(Debug, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Args {
    /// Replay `r` is of scenario `r / particles`, under particle `r % particles`.
    particles: u32,
    first_replay: u32,
    first_event: u32,
    end_event: u32,
    /// The words of `state` for one replay: its nodes, and then the place of each running request.
    state_words: u32,
    dimensions: u32,
    first_bias: u32,
    /// Where the tables lie in `model`, which starts with the nodes.
    waste_at: u32,
    /// For each request: CPU, memory, GPUs | kind << 8 | worth << 12, and where its row of parts lies.
    requests_at: u32,
}

struct Device<'a> {
    gpu: &'a Gpu,
    model: Buffer,
}

pub(super) struct GpuReplayer<'a> {
    devices: Vec<Device<'a>>,
    args: Args,
    pub wave_replays: usize,
    pub chunk_events: usize,
}

/// One device's particles of one step.
struct Batch<'a> {
    device: &'a Device<'a>,
    particles: usize,
    positions: Buffer,
    events: Buffer,
    state: Buffer,
    /// For each replay: its loss, and the events that it has seen.
    results: Buffer,
}

/// A step that the devices are working on.
pub(super) struct Queued<'a> {
    batches: Vec<Batch<'a>>,
    events: Vec<usize>,
}

impl<'a> GpuReplayer<'a> {
    /// There is at least one GPU. They take equal parts of the particles.
    pub fn new(gpus: &'a [Gpu], model: &Model, space: &Space) -> Result<Self> {
        let mut words: Vec<u32> = bytemuck::cast_slice(&model.nodes).to_vec();
        let (requests_at, parts_at) = (words.len(), words.len() + 4 * model.requests.len());
        for request in &model.requests {
            let ask = &model.asks[request.ask];
            let packed = ask.gpus as u32 | (ask.kind as u32) << 8 | request.worth_milli << 12;
            let row = (parts_at + request.ask * NODES) as u32;
            words.extend([request.cpu_milli as u32, request.memory_mib as u32, packed, row]);
        }
        words.extend(model.asks.iter().flat_map(|ask| ask.part_milli).map(|part| part as u32));
        let args = Args {
            dimensions: space.axes.len() as u32,
            first_bias: space.first_bias as u32,
            waste_at: words.len() as u32,
            requests_at: requests_at as u32,
            ..bytemuck::Zeroable::zeroed()
        };
        words.extend(space.start_waste.iter().map(|&cost| cost as u32));
        let has_lavapipe = gpus.iter().any(|gpu| gpu.backend() == Backend::Wgpu && gpu.identity().software);
        Ok(Self {
            devices: gpus.iter().map(|gpu| Ok(Device { gpu, model: gpu.upload(&words)? })).collect::<Result<_>>()?,
            args,
            wave_replays: MAX_WAVE_REPLAYS,
            chunk_events: if has_lavapipe { MAX_LAVAPIPE_EVENTS } else { MAX_CHUNK_EVENTS },
        })
    }

    /// Queues every scenario under each of these positions. `None` if `go_on` turned false.
    ///
    /// Unless it may queue them `all_at_once`, it stays a few launches ahead of the devices.
    pub fn queue<'s>(
        &'s self,
        positions: &[i32],
        scenarios: &[Scenario],
        (turns, all_at_once): (&Turns, bool),
        go_on: &(dyn Fn() -> bool + Sync),
    ) -> Result<Option<Queued<'s>>> {
        let (events, dimensions) = (event_words(scenarios), self.args.dimensions as usize);
        let state_words = NODE_STATE_WORDS + scenarios.iter().map(|scenario| scenario.entries).max().unwrap_or(0);
        let part = (positions.len() / dimensions).div_ceil(self.devices.len());
        let most_words = self.devices.iter().map(|device| device.gpu.limits().buffer_words).min().unwrap_or(0);
        let wave = (part * scenarios.len()).min(self.wave_replays).min(most_words / state_words).max(1);
        let batch = |(device, positions): (&'s Device<'s>, &[i32])| {
            let particles = positions.len() / dimensions;
            Ok(Batch {
                device,
                particles,
                positions: device.gpu.upload(bytemuck::cast_slice(positions))?,
                events: device.gpu.upload(&events)?,
                state: device.gpu.buffer(wave * state_words)?,
                results: device.gpu.buffer(2 * particles * scenarios.len())?,
            })
        };
        let batches = self.devices.iter().zip(positions.chunks(part * dimensions)).map(batch);
        let queued = Queued {
            batches: batches.collect::<Result<_>>()?,
            events: scenarios.iter().map(|scenario| scenario.events.len()).collect(),
        };

        let mut fences = VecDeque::<Vec<Fence>>::new();
        for first_replay in (0..part * scenarios.len()).step_by(wave) {
            for first_event in (0..queued.events.iter().copied().max().unwrap_or(0)).step_by(self.chunk_events) {
                if fences.len() == QUEUED_LAUNCHES {
                    fences.pop_front().into_iter().flatten().try_for_each(Fence::wait)?;
                }
                if !(turns.wait(go_on) && go_on()) {
                    return Ok(None);
                }
                for batch in &queued.batches {
                    let args = Args {
                        particles: batch.particles as u32,
                        first_replay: first_replay as u32,
                        first_event: first_event as u32,
                        end_event: (first_event + self.chunk_events) as u32,
                        state_words: state_words as u32,
                        ..self.args
                    };
                    let replays = wave.min((batch.particles * scenarios.len()).saturating_sub(first_replay));
                    let buffers = [&batch.device.model, &batch.positions, &batch.events, &batch.state, &batch.results];
                    batch.device.gpu.launch(&REPLAY, replays as u32, bytemuck::cast_slice(&[args]), &buffers)?;
                }
                if !all_at_once {
                    fences
                        .push_back(queued.batches.iter().map(|batch| batch.device.gpu.fence()).collect::<Result<_>>()?);
                }
            }
        }
        Ok(Some(queued))
    }
}

impl Queued<'_> {
    /// Waits for each particle's loss, summed over the scenarios.
    pub fn losses(self) -> Result<Vec<u64>> {
        let mut losses = Vec::new();
        for Batch { device, particles, results, .. } in &self.batches {
            let (results, first) = (device.gpu.read(results)?, losses.len());
            losses.resize(first + particles, 0);
            for (replay, &[loss, seen]) in results.as_chunks().0.iter().enumerate() {
                let events = self.events[replay / particles];
                if seen as usize != events {
                    return Err(device.gpu.error(format!("a kernel stopped after {seen} of {events} events")));
                }
                losses[first + replay % particles] += u64::from(loss);
            }
        }
        Ok(losses)
    }
}

/// Rows of four words: for each scenario, its first row and its number of events; and then all the events.
fn event_words(scenarios: &[Scenario]) -> Vec<u32> {
    let (mut words, mut row) = (Vec::new(), scenarios.len());
    for scenario in scenarios {
        words.extend([row as u32, scenario.events.len() as u32, 0, 0]);
        row += scenario.events.len();
    }
    scenarios.iter().for_each(|scenario| words.extend(bytemuck::cast_slice::<Event, u32>(&scenario.events)));
    words
}

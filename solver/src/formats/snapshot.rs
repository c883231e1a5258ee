//! Nodes and jobs as the JSON that the readers take, with nothing lost.

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::field::Field;
use crate::base::time::seconds;
use crate::model::{Device, GpuRequest, Job, Node, Terms, WHOLE_GPU_MILLI};

/// Writes the fields that have a value.
pub(super) struct Fields<M>(pub M);

impl<M: SerializeMap> Fields<M> {
    pub fn put(&mut self, field: Field, value: Option<impl Serialize>) -> Result<(), M::Error> {
        self.put_named(field.name(), value)
    }

    pub fn put_named(&mut self, name: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
        value.map_or(Ok(()), |value| self.0.serialize_entry(name, &value))
    }

    pub fn job(&mut self, job: &Job) -> Result<(), M::Error> {
        let Job { name, cpu_milli, memory_mib, gpus, models, selector, workers, running, terms: _ } = job;
        self.put(Field::Name, Some(name))?;
        self.put(Field::Cpu, Some(Thousandths(*cpu_milli)))?;
        self.put(Field::MemoryMib, Some(memory_mib))?;
        self.gpu_request(*gpus)?;
        self.put(Field::Models, Some(models).filter(|models| !models.is_empty()))?;
        self.put(Field::Selector, Some(selector).filter(|labels| !labels.is_empty()))?;
        self.put(Field::Workers, Some(workers).filter(|&&workers| workers != 1))?;
        self.put(Field::Node, running.as_ref().map(|running| &running.node))?;
        self.put(Field::GpuIndices, running.as_ref().map(|running| &running.gpu_indices))?;
        self.terms(job.terms())
    }

    fn gpu_request(&mut self, GpuRequest { count, share_milli, memory_mib }: GpuRequest) -> Result<(), M::Error> {
        let is_part_of_one = count == 1 && share_milli > 0;
        self.put(Field::Gpus, Some(Thousandths(if is_part_of_one { share_milli } else { count * WHOLE_GPU_MILLI })))?;
        let is_stated = count > 0 && !is_part_of_one && share_milli != WHOLE_GPU_MILLI;
        self.put(Field::GpuShare, is_stated.then_some(Thousandths(share_milli)))?;
        self.put(Field::GpuMemoryMib, memory_mib)
    }

    fn terms(&mut self, terms: &Terms) -> Result<(), M::Error> {
        // Every field is named, so that a new one cannot be forgotten.
        let Terms {
            team,
            priority,
            submit_ms,
            start_ms,
            duration_ms,
            deadline_ms,
            preemptible,
            movable,
            exclusive,
            pipeline,
            max_cpu_milli,
            min_workers,
            gang,
            require_same,
            prefer_same,
            profile,
            max_slowdown_milli,
            resources,
            max_per,
            group,
            prefer,
            min_runtime_ms,
            // Only an importer makes these, and what it reads is not written back.
            seen_ms: _,
            imported: _,
        } = terms;
        self.put(Field::Team, Some(team).filter(|team| !team.is_empty()))?;
        self.put(Field::Priority, Some(priority).filter(|&&priority| priority != 0))?;
        self.put(Field::Submit, submit_ms.map(seconds))?;
        self.put(Field::Start, start_ms.map(seconds))?;
        self.put(Field::Duration, duration_ms.map(seconds))?;
        self.put(Field::Deadline, deadline_ms.map(seconds))?;
        self.put(Field::Preemptible, (!preemptible).then_some(false))?;
        self.put(Field::Movable, movable.then_some(true))?;
        self.put(Field::Exclusive, exclusive.then_some(true))?;
        self.put(Field::Pipeline, pipeline.map(|pipeline| BTreeMap::from(pipeline.fields())))?;
        self.put(Field::MaxCpu, max_cpu_milli.map(Thousandths))?;
        self.put(Field::MinWorkers, *min_workers)?;
        self.put(Field::Gang, gang.as_ref())?;
        self.put(Field::RequireSame, require_same.as_ref())?;
        self.put(Field::PreferSame, prefer_same.as_ref())?;
        self.put(Field::Profile, profile.as_ref())?;
        self.put(Field::Resources, Some(resources).filter(|list| !list.is_empty()))?;
        self.put(Field::MaxPer, Some(max_per).filter(|list| !list.is_empty()))?;
        self.put(Field::Group, group.as_ref())?;
        self.put(Field::Prefer, Some(prefer).filter(|list| !list.is_empty()))?;
        self.put(Field::MinRuntime, min_runtime_ms.map(seconds))?;
        self.put(Field::MaxSlowdown, max_slowdown_milli.map(Thousandths))
    }
}

/// A node as a JSON object.
pub(super) struct NodeObject<'a>(pub &'a Node);

impl Serialize for NodeObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Node { name, cpu_milli, memory_mib, devices, labels, cordoned, cooldown_until_ms, resources, meets: _ } =
            self.0;
        let mut fields = Fields(serializer.serialize_map(None)?);
        fields.put(Field::Name, Some(name))?;
        fields.put(Field::Cpu, Some(Thousandths(*cpu_milli)))?;
        fields.put(Field::MemoryMib, Some(memory_mib))?;
        fields.put(Field::Devices, Some(Vec::from_iter(devices.iter().map(DeviceObject))))?;
        fields.put(Field::Labels, Some(labels).filter(|labels| !labels.is_empty()))?;
        fields.put(Field::Cordoned, cordoned.then_some(true))?;
        fields.put(Field::CooldownUntil, cooldown_until_ms.map(seconds))?;
        fields.put(Field::Resources, Some(resources).filter(|list| !list.is_empty()))?;
        fields.0.end()
    }
}

struct DeviceObject<'a>(&'a Device);

impl Serialize for DeviceObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Device { model, memory_mib, uuid, link, cordoned, variant: _ } = self.0;
        let mut fields = Fields(serializer.serialize_map(None)?);
        fields.put(Field::Model, Some(model))?;
        fields.put(Field::MemoryMib, *memory_mib)?;
        fields.put(Field::Uuid, uuid.as_ref())?;
        fields.put(Field::Link, *link)?;
        fields.put(Field::Cordoned, cordoned.then_some(true))?;
        fields.0.end()
    }
}

/// A float holds any such amount closely enough that its shortest form is the exact decimal.
pub(super) struct Thousandths(pub u32);

impl Serialize for Thousandths {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 % 1000 {
            0 => serializer.serialize_u32(self.0 / 1000),
            _ => serializer.serialize_f64(f64::from(self.0) / 1000.0),
        }
    }
}

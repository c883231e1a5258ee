//! Nodes from records.

use std::cell::Cell;

use super::date::DateOrder;
use super::field::{Field, Schema};
use super::quantity::{Rounding, Unit};
use super::record::{Record, for_each_object};
use crate::model::limits::{MAX_GPUS_PER_NODE, MAX_NODES, MAX_TEXT_BYTES};
use crate::model::{Device, Node, too_many};
use crate::{InputError, Result};

/// Each GPU holds a copy of its model's name, so a short list could otherwise fill gigabytes.
const MAX_MODEL_BYTES_IN_ALL: usize = 64 << 20;

pub(super) const NODES: Schema = Schema {
    list: "nodes",
    fields: &[
        Field::Name,
        Field::Cpu,
        Field::MemoryMib,
        Field::Gpus,
        Field::Model,
        Field::GpuMemoryMib,
        Field::Labels,
        Field::Cordoned,
        Field::Devices,
        Field::GpuLinks,
        Field::CooldownUntil,
        Field::Resources,
        Field::CpuMilli,
    ],
    required: &[&[Field::Name], &[Field::Cpu, Field::CpuMilli], &[Field::MemoryMib], &[Field::Gpus]],
    ignored_columns: &[],
    ignored_fields: &[],
    max_records: MAX_NODES,
};

pub(super) const DEVICES: Schema = Schema {
    list: "GPUs in a node",
    fields: &[Field::Model, Field::MemoryMib, Field::Uuid, Field::Cordoned, Field::Link],
    required: &[],
    ignored_columns: &[],
    ignored_fields: &[],
    max_records: MAX_GPUS_PER_NODE,
};

/// Reads the nodes of one list, within the limit on them all.
pub(super) fn node_reader() -> impl Fn(&Record<'_>, Option<DateOrder>) -> Result<Node> {
    // The list is read a second time if the order of its dates was unknown at first.
    let model_bytes_by_pass = [Cell::new(0), Cell::new(0)];
    move |record, order| {
        let (node, model_bytes) = (node(record, order)?, &model_bytes_by_pass[usize::from(order.is_some())]);
        model_bytes.set(model_bytes.get() + node.devices.iter().map(|device| device.model.len()).sum::<usize>());
        if model_bytes.get() > MAX_MODEL_BYTES_IN_ALL {
            let cause = format!("the GPUs' models, one for each GPU, exceed {} MiB", MAX_MODEL_BYTES_IN_ALL >> 20);
            return Err(
                record.error(Field::Model, InputError::new("limit_exceeded", cause, "give models shorter names"))
            );
        }
        Ok(node)
    }
}

pub(super) fn node(record: &Record<'_>, order: Option<DateOrder>) -> Result<Node> {
    let name = record.required_text(Field::Name)?;
    let cpu_milli = record.thousandths(Field::Cpu, Field::CpuMilli, Rounding::Down)?;
    let memory_mib = record.amount(Field::MemoryMib, Unit::Mib, Rounding::Down)?;
    Ok(Node {
        name,
        cpu_milli: cpu_milli.ok_or_else(|| record.missing(record.cpu_field()))?,
        memory_mib: memory_mib.ok_or_else(|| record.missing(Field::MemoryMib))?,
        devices: devices(record)?,
        labels: record.labels(Field::Labels)?,
        cordoned: record.flag(Field::Cordoned)?,
        cooldown_until_ms: record.time_ms(Field::CooldownUntil, order)?,
        resources: record.resources()?,
        meets: Vec::new(),
    })
}

fn devices(record: &Record<'_>) -> Result<Vec<Device>> {
    let count = record.count(Field::Gpus)?.map(|count| count as usize);
    let Some(list) = record.json(Field::Devices) else {
        if count > Some(MAX_GPUS_PER_NODE) {
            return Err(record.error(Field::Gpus, too_many(DEVICES.list, MAX_GPUS_PER_NODE)));
        }
        let device = device(record, Field::GpuMemoryMib)?;
        if count.is_none() && device != Device::new("") {
            return Err(record.missing(Field::Gpus));
        }
        // The model is about to be copied for each GPU, so its limit cannot wait.
        if device.model.len() > MAX_TEXT_BYTES {
            return Err(record.error(Field::Model, too_many("bytes in a model", MAX_TEXT_BYTES)));
        }
        return with_links(record, vec![device; count.unwrap_or(0)]);
    };
    let mut devices = Vec::new();
    for_each_object(list, &DEVICES, |record| {
        let uuid = record.text(Field::Uuid)?.map(String::from);
        let link = record.count(Field::Link)?.map(|number| link(record, Field::Link, number)).transpose()?;
        devices.push(Device {
            variant: 0,
            uuid,
            link,
            cordoned: record.flag(Field::Cordoned)?,
            ..device(record, Field::MemoryMib)?
        });
        Ok(())
    })?;
    let contradicting_count = count.is_some_and(|count| count != devices.len()).then_some(Field::Gpus);
    match [Field::Model, Field::GpuMemoryMib, Field::GpuLinks]
        .into_iter()
        .find(|&field| record.has(field))
        .or(contradicting_count)
    {
        Some(field) => {
            let cause = format!("the node has both devices and {}", field.name());
            Err(record.error(field, InputError::new("conflicting_fields", cause, "describe its GPUs in one way")))
        }
        None => Ok(devices),
    }
}

fn with_links(record: &Record<'_>, mut devices: Vec<Device>) -> Result<Vec<Device>> {
    let numbers = record.counts(Field::GpuLinks)?;
    if !numbers.is_empty() && numbers.len() != devices.len() {
        let cause = format!("the node has {} GPU(s), but gpu_links lists {}", devices.len(), numbers.len());
        let remedy = "give each GPU a number, the same for those that are linked, as 0|0|1|1";
        return Err(record.error(Field::GpuLinks, InputError::new("conflicting_fields", cause, remedy)));
    }
    for (device, number) in devices.iter_mut().zip(numbers) {
        device.link = Some(link(record, Field::GpuLinks, number)?);
    }
    Ok(devices)
}

fn link(record: &Record<'_>, field: Field, number: u32) -> Result<u8> {
    u8::try_from(number).map_err(|_| {
        record.error(field, InputError::new("out_of_range", "a link is above 255", "number a node's links from 0"))
    })
}

fn device(record: &Record<'_>, memory: Field) -> Result<Device> {
    let memory_mib = record.amount(memory, Unit::Mib, Rounding::Down)?.filter(|&memory_mib| memory_mib > 0);
    Ok(Device { memory_mib, ..Device::new(record.text(Field::Model)?.unwrap_or_default().trim()) })
}

// The parts of the server's answers that the page reads. Only the type checker loads this file.

/**
 * @typedef {object} Gpu
 * @property {string} model
 * @property {number} [memory_mib]
 * @property {number} [memory_used_mib]
 * @property {number} share_used
 * @property {boolean} cordoned
 * @property {number} workers
 * @property {number} held_workers
 *
 * @typedef {object} ClusterNode
 * @property {string} name
 * @property {number} cpu
 * @property {number} cpu_used
 * @property {number} memory_mib
 * @property {number} memory_used_mib
 * @property {Record<string, string>} labels
 * @property {boolean} cordoned
 * @property {number} workers
 * @property {Gpu[]} devices
 *
 * @typedef {object} Job
 * @property {string} name
 * @property {number} cpu
 * @property {number} memory_mib
 * @property {number} [gpus]
 * @property {number} [gpu_share]
 * @property {number} [gpu_memory_mib]
 * @property {number} [workers]
 * @property {number} [submit]
 * @property {string} [team]
 *
 * @typedef {{code: string, rule: string, permanent: boolean, message: string, nearest_node?: string}} Reason
 * @typedef {{node: string, gpu_indices: number[]}} Placement
 * @typedef {{state: string, job: Job, placements: Placement[], reason?: Reason}} JobRecord
 * @typedef {{jobs: JobRecord[], next?: number}} JobList
 * @typedef {{name: string, version: number}} Outline
 * @typedef {{version: number, placements: Placement[], unplaced: {reason: Reason}[], warnings: string[]}} Answer
 *
 * @typedef {object} Summary
 * @property {number} nodes
 * @property {number} gpus
 * @property {number} running_jobs
 * @property {number} held_jobs
 * @property {number} waiting_jobs
 * @property {number} gpu_allocated_percent
 * @property {number} fragmentation_percent
 * @property {string} policy
 * @property {boolean} tuned
 *
 * @typedef {object} Cluster
 * @property {string} name
 * @property {number} version
 * @property {Summary} summary
 * @property {ClusterNode[]} nodes
 * @property {JobRecord[]} waiting
 * @property {string[]} warnings
 */

export {};

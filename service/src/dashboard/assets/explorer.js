// The map with all that surrounds it: grouping, search, the legend, and the node that is hovered or selected.

import { callCluster, explain, Refusal } from "./api.js";
import { control, fill, having, make, offer, onPress, onSubmit, part } from "./dom.js";
import { grouped } from "./layout.js";
import { GpuMap } from "./map.js";
import { NodeView } from "./node.js";
import { tally } from "./usage.js";
import { counted, number, percent, shortened } from "./words.js";

/** @import {Marks} from "./paint.js" */
/** @import {Cluster, ClusterNode, JobRecord, Placement} from "./types.js" */

const STATE_WORDS = { full: "full", shared: "partly used", free: "free", held: "held", cordoned: "cordoned" };
const MAX_LABEL_KEYS = 100;

export class Explorer {
  /** @type {Cluster | undefined} */
  #cluster;
  /** @type {Map<string, ClusterNode>} */
  #nodes = new Map();
  /** @type {string | undefined} */
  #selected;
  /** @type {string | undefined} */
  #hovered;
  /** The GPUs of a trial, or of a job that was found. @type {Marks | undefined} */
  #chosen;
  #search = control("search", HTMLInputElement);
  #group = control("group", HTMLSelectElement);
  #order = control("order", HTMLSelectElement);
  #panel = new NodeView(
    part("node"),
    200,
    "Click a node to keep its details and jobs here, or move over the map with the arrow keys.",
  );
  #card = new NodeView(part("card"), 10, "");
  map = new GpuMap({ hover: (name, beside) => this.#hover(name, beside), select: (name) => this.#select(name) });

  constructor() {
    for (const select of [this.#group, this.#order]) select.addEventListener("change", () => this.#regroup());
    this.#search.addEventListener("input", () => this.#mark(undefined));
    onSubmit("find", () => this.#find());
    onPress("node", (name) => {
      this.#select(name);
      part("selected").scrollIntoView({ block: "nearest" });
    });
  }

  /** @param {Cluster} cluster */
  show(cluster) {
    if (cluster.name !== this.#cluster?.name) {
      this.#selected = this.#chosen = undefined;
      this.#search.value = "";
      this.map.select();
      this.map.reset();
    }
    this.#cluster = cluster;
    this.#nodes = new Map(cluster.nodes.map((node) => [node.name, node]));
    const keys = [...new Set(cluster.nodes.flatMap((node) => Object.keys(node.labels)))]
      .sort()
      .slice(0, MAX_LABEL_KEYS);
    const byLabel = keys.map((key) => [`label:${key}`, `By ${shortened(key, 40)}`]);
    offer(this.#group, [["model", "By GPU model"], ...byLabel, ["none", "Ungrouped"]]);
    this.#regroup();
    this.#mark(this.#chosen);
    this.#panel.show(cluster, this.#nodes.get(this.#selected ?? ""));
    this.#card.show(cluster, this.#nodes.get(this.#hovered ?? ""));
  }

  /** Makes these GPUs stand out, or none. @param {Placement[]} placements */
  choose(placements) {
    /** @type {Marks} */
    const marks = new Map();
    for (const { node, gpu_indices } of placements)
      marks.set(node, new Set([...(marks.get(node) ?? []), ...gpu_indices]));
    this.#mark(marks.size > 0 ? marks : undefined);
    if (marks.size > 0) this.#select(placements[0].node);
  }

  #regroup() {
    this.map.show(grouped(this.#cluster?.nodes ?? [], this.#group.value, this.#order.value));
  }

  /** @param {Marks | undefined} chosen comes before the nodes that match the search */
  #mark(chosen) {
    this.#chosen = chosen;
    const matches = chosen ? undefined : this.#matches();
    this.map.mark(chosen ?? (matches && new Map(matches.map((node) => [node.name, new Set()]))));
    fill(
      part("found"),
      matches && (matches.length > 0 ? counted(matches.length, "node") : "No node. Enter finds a job"),
    );
    const { states } = tally(this.#cluster?.nodes ?? []);
    const keys = Object.entries(STATE_WORDS).map(([state, words]) =>
      key(state, `${number(states[/** @type {keyof typeof states} */ (state)])} ${words}`),
    );
    fill(
      part("legend"),
      ...keys,
      chosen && key("chosen", `${number([...chosen.values()].reduce((sum, gpus) => sum + gpus.size, 0))} chosen`),
    );
  }

  #matches() {
    const wanted = this.#search.value.trim().toLowerCase();
    if (!wanted) return undefined;
    /** @param {ClusterNode} node */
    const texts = ({ name, labels, devices }) => [
      name,
      ...Object.entries(labels).map((pair) => pair.join("=")),
      ...devices.map((gpu) => gpu.model),
    ];
    return this.#cluster?.nodes.filter((node) => texts(node).some((text) => text.toLowerCase().includes(wanted)));
  }

  /** A node of that name, or else a job of that name, or else the next node that matches. */
  async #find() {
    const [name, cluster] = [this.#search.value.trim(), this.#cluster?.name];
    if (!name || !cluster) return;
    if (this.#nodes.has(name)) return this.#select(name);
    /** @type {JobRecord | Error} */
    const job = await callCluster(cluster, `/jobs/${encodeURIComponent(name)}`).catch((error) => error);
    if (name !== this.#search.value.trim() || cluster !== this.#cluster?.name) return;
    const matches = this.#matches() ?? [];
    if ("placements" in job) {
      this.choose(job.placements);
      fill(part("found"), `The job is ${job.state}`);
    } else if (matches.length > 0) {
      this.#select(matches[(matches.findIndex((node) => node.name === this.#selected) + 1) % matches.length].name);
    } else {
      fill(part("found"), job instanceof Refusal && job.status === 404 ? "No such node or job" : explain(job));
    }
  }

  /** @param {string} [name] */
  #select(name) {
    const node = this.#nodes.get(name ?? "");
    this.#selected = name;
    this.map.select(name);
    this.#panel.show(this.#cluster, node);
    fill(
      part("spoken"),
      node && `${node.name}, ${counted(node.devices.length, "GPU")}, ${percent(tally([node]).use)} in use`,
    );
  }

  /** @param {string} [name] @param {DOMRect} [beside] */
  #hover(name, beside) {
    const card = part("card");
    this.#hovered = name;
    this.#card.show(this.#cluster, this.#nodes.get(name ?? ""));
    card.hidden = !name;
    if (!name || !beside) return;
    const fitsRight = beside.right + card.offsetWidth + 24 < innerWidth;
    card.style.left = `${Math.max(4, fitsRight ? beside.right + 12 : beside.left - 12 - card.offsetWidth)}px`;
    // It grows when the jobs arrive, so its place is a share of its own height: at the top of the window none.
    card.style.top = `${beside.top}px`;
    card.style.translate = `0 ${(-100 * beside.top) / innerHeight}%`;
  }
}

/** @param {string} state @param {string} words */
function key(state, words) {
  return make("li", having(make("span.swatch"), { "data-state": state }), words);
}

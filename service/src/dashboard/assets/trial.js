// The form that tries a placement. It is a dry run, so a read-only token may use it.

import { callCluster, explain } from "./api.js";
import { control, fill, make, nodeLink, offer, onSubmit, part } from "./dom.js";
import { modelsOf } from "./usage.js";
import { verdictTag } from "./waiting.js";
import { counted, gpuList, number, shortened } from "./words.js";

/** @import {Answer, Cluster, Placement} from "./types.js" */

const MAX_LISTED_WORKERS = 64;

export class Trial {
  #cluster = "";
  /** Rises with each try, so that a late answer to an earlier one is dropped. */
  #attempt = 0;
  #choose;

  /** @param {(placements: Placement[]) => void} choose */
  constructor(choose) {
    this.#choose = choose;
    onSubmit("trial-form", () => this.#try());
    part("trial-clear").addEventListener("click", () => {
      this.#report([], []);
      part("try").focus();
    });
  }

  /** @param {Cluster} cluster */
  show({ name, nodes }) {
    if (name !== this.#cluster) this.#report([], []);
    this.#cluster = name;
    const models = [...new Set(nodes.flatMap(modelsOf))].filter(Boolean).sort();
    offer(control("trial-model", HTMLSelectElement), [
      ["", "Any"],
      ...models.map((model) => [model, shortened(model, 40)]),
    ]);
  }

  async #try() {
    const attempt = ++this.#attempt;
    const job = readJob(new FormData(control("trial-form", HTMLFormElement)));
    if (!job) return this.#report([make("p.error", "Write each node label as key=value.")], []);
    try {
      /** @type {Answer} */
      const answer = await callCluster(this.#cluster, "/placements", { mode: "dry_run", jobs: [job] });
      if (attempt === this.#attempt) this.#report(verdict(answer), answer.placements);
    } catch (error) {
      // The place in a body that the user never saw would not help.
      const words = explain(error).replace(/^line \d+, column \d+: (jobs\[0\](\.|: ))?/, "");
      if (attempt === this.#attempt) this.#report([make("p.error.name", words)], []);
    }
  }

  /** @param {HTMLElement[]} lines @param {Placement[]} placements */
  #report(lines, placements) {
    this.#attempt += 1;
    fill(part("verdict"), ...lines);
    part("trial-clear").hidden = lines.length === 0;
    this.#choose(placements);
  }
}

/** Amounts go as they were typed, since the server knows their units. Nothing if a label is malformed. @param {FormData} form */
function readJob(form) {
  const filled = [...form].map(([name, value]) => [name, name === "model" ? `${value}` : `${value}`.trim()]);
  const {
    model,
    selector = "",
    ...fields
  } = /** @type {Record<string, string>} */ (Object.fromEntries(filled.filter(([, value]) => value)));
  const labels = selector
    .split(/[,|]/)
    .filter((pair) => pair.trim())
    .map((pair) => pair.split(/=(.*)/s, 2));
  if (labels.some((pair) => pair.length < 2)) return undefined;
  // A name that is in use would be refused.
  const name = `trial-${Math.random().toString(36).slice(2, 10)}`;
  return { name, ...fields, models: model ? [model] : [], selector: Object.fromEntries(labels) };
}

/** @param {Answer} answer */
function verdict({ placements, unplaced, version, warnings }) {
  const notes = [...warnings, `As of version ${version}`].map((note) => make("p.soft.name", note));
  if (unplaced.length > 0) {
    const { reason } = unplaced[0];
    const nearest = reason.nearest_node ? [make("p", "Nearest: ", nodeLink(reason.nearest_node))] : [];
    return [make("p.name", verdictTag(reason), " ", reason.message), ...nearest, ...notes];
  }
  const listed = placements
    .slice(0, MAX_LISTED_WORKERS)
    .map(({ node, gpu_indices }) => make("li", nodeLink(node), ` ${gpuList(gpu_indices)}`));
  const more =
    placements.length > listed.length && make("li.soft", `and ${number(placements.length - listed.length)} more`);
  const nodes = new Set(placements.map(({ node }) => node)).size;
  return [make("h3", `It fits, on ${counted(nodes, "node")}`), make("ul", ...listed, more), ...notes];
}

// Where each node lies on the map. A node is a tile of cells, one for each GPU, and tiles flow in rows like words.

import { kindOf, tally } from "./usage.js";
import { counted, number, percent, shortened } from "./words.js";

/** @import {ClusterNode} from "./types.js" */
/**
 * @typedef {{title: string, facts: string, nodes: ClusterNode[]}} Group
 * @typedef {{node: ClusterNode, x: number, y: number, width: number, height: number, columns: number, row: number}} Tile
 * @typedef {{y: number, bottom: number, tiles: Tile[], heading?: Group}} Row
 * @typedef {{pitch: number, isNamed: boolean, height: number, rows: Row[]}} Layout
 */

/** The distances between cells that the map can take, in pixels. */
export const PITCHES = [2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 17, 22, 28];
export const HEADING_HEIGHT = 23;
export const NAME_HEIGHT = 17;
const MIN_NAMED_PITCH = 22;
const MIN_NAMED_WIDTH = 112;
/** Room for the frame around a tile at the edge. */
const MARGIN = 5;

const byText = new Intl.Collator("en", { numeric: true }).compare;

/** @param {ClusterNode[]} nodes @param {string} by `model`, `none`, or `label:` and a key @param {string} order */
export function grouped(nodes, by, order) {
  const key = by.slice("label:".length);
  /** @param {ClusterNode} node */
  const titleOf = (node) => {
    if (by === "model") return kindOf(node);
    if (by === "none") return "All nodes";
    return Object.hasOwn(node.labels, key) ? `${key}=${node.labels[key]}` : `No ${key}`;
  };
  /** @type {Map<string, ClusterNode[]>} */
  const members = new Map();
  for (const node of sorted(nodes, order)) {
    const title = titleOf(node);
    if (!members.get(title)?.push(node)) members.set(title, [node]);
  }
  const groups = [...members].map(([title, nodes]) => ({ title, nodes, ...tally(nodes) }));
  groups.sort((a, b) => (by === "model" ? b.gpus - a.gpus : 0) || byText(a.title, b.title));
  return groups.map(({ title, nodes, gpus, use, states }) => {
    const ofGpus = gpus > 0 ? ` · ${counted(gpus, "GPU")} · ${percent(use)} in use · ${number(states.free)} free` : "";
    return { title: shortened(title, 60), nodes, facts: counted(nodes.length, "node") + ofGpus };
  });
}

/** Nodes of one size stay together, so that their tiles line up. @param {ClusterNode[]} nodes @param {string} order */
function sorted(nodes, order) {
  const ranked = nodes.map((node) => ({ node, use: order === "use" ? tally([node]).use : 0 }));
  ranked.sort(
    (a, b) => b.node.devices.length - a.node.devices.length || b.use - a.use || byText(a.node.name, b.node.name),
  );
  return ranked.map(({ node }) => node);
}

/** @param {Group[]} groups @param {number} width @param {number} pitch @returns {Layout} */
export function arrange(groups, width, pitch) {
  const isNamed = pitch >= MIN_NAMED_PITCH;
  const gap = Math.floor(pitch / 2);
  /** @type {Row[]} */
  const rows = [];
  let bottom = 0;
  for (const group of groups) {
    let x = MARGIN;
    rows.push({ y: bottom + HEADING_HEIGHT, bottom, tiles: [], heading: group });
    for (const node of group.nodes) {
      const size = tileSize(node, pitch, isNamed);
      if (x > MARGIN && x + size.width > width - MARGIN) {
        rows.push({ y: bottom, bottom, tiles: [] });
        x = MARGIN;
      }
      const row = rows[rows.length - 1];
      row.tiles.push({ node, x, y: row.y, row: rows.length - 1, ...size });
      x += size.width + gap;
      bottom = row.bottom = Math.max(row.bottom, row.y + size.height + gap);
    }
  }
  return { pitch, isNamed, rows, height: bottom + MARGIN };
}

/** @param {ClusterNode} node @param {number} pitch @param {boolean} isNamed */
function tileSize(node, pitch, isNamed) {
  const cells = Math.max(1, node.devices.length);
  const columns = Math.min(8, isNamed ? cells : Math.ceil(cells / 2));
  const [width, height] = [columns * pitch, Math.ceil(cells / columns) * pitch];
  return isNamed
    ? { columns, width: Math.max(width, MIN_NAMED_WIDTH), height: height + NAME_HEIGHT }
    : { columns, width, height };
}

/** The largest layout that needs no scrolling, or else the smallest. @param {Group[]} groups @param {number} width @param {number} height */
export function fit(groups, width, height) {
  let best = arrange(groups, width, PITCHES[0]);
  for (const pitch of best.height > height ? [] : PITCHES.slice(1)) {
    const larger = arrange(groups, width, pitch);
    if (larger.height > height) break;
    best = larger;
  }
  return best;
}

/** @param {Row} row @param {number} x */
export function nearestIn(row, x) {
  /** @param {Tile} tile */
  const distance = (tile) => Math.max(tile.x - x, x - tile.x - tile.width, 0);
  return row.tiles.reduce((best, tile) => (distance(tile) < distance(best) ? tile : best));
}

/** The gaps count as part of a tile, so that a pointer on its way is always over one. @param {Layout} layout @param {number} x @param {number} y */
export function tileAt({ rows, pitch }, x, y) {
  const row = rows.find((row) => y < row.bottom);
  const tile = row && y >= row.y ? nearestIn(row, x) : undefined;
  return tile && x <= tile.x + tile.width + pitch / 2 ? tile : undefined;
}

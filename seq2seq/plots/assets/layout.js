"use strict";
// Lays out one box's content in rows, with arrows running down (Sugiyama, Tagawa and Toda, 1981).
//
// An item is {width, height, loops}, or {port: "in" | "out"} where an arrow crosses the box's border. A link is
// {from, to, outlet, fromX, toX}. Links with the same `outlet` leave their item at one point. The last two say where a
// link meets each item, measured from that item's middle.
//
// `order` needs no sizes. It sorts the items into rows, and gives each link its `bends`. `arrange` then gives each item
// its middle `x` and top `y`, and returns the size of it all.

const ROW_GAP = 24, ITEM_GAP = 24, BEND_GAP = 13, LOOP_GAP = 16, SWEEPS = 12;

function order(items, links) {
  const rows = intoRows(items, links);
  reduceCrossings(rows);
  return rows;
}

function arrange(rows) {
  for (const item of rows.flat()) {
    for (const tie of item.down) tie.shift = (tie.arriving?.toX ?? 0) - (tie.leaving?.fromX ?? 0);
    for (const tie of item.up) tie.shift = (tie.leaving?.fromX ?? 0) - (tie.arriving?.toX ?? 0);
  }
  const width = placeAcross(rows);
  let y = 0;
  rows.forEach((row, rank) => {
    // Arrows that travel far sideways need more room to do it gently.
    const sideways = row.flatMap(item => item.up.map(tie => Math.abs(tie.item.x + tie.shift - item.x)));
    if (rank) y += ROW_GAP + Math.min(36, sideways.reduce((a, b) => Math.max(a, b), 0) / 10);
    const height = row.reduce((most, item) => Math.max(most, item.height), 0);
    for (const item of row) {
      Object.assign(item, {y: y + (height - item.height) / 2, rowTop: y, rowBottom: y + height});
    }
    y += height;
  });
  lowerFeeders(rows);
  return {width, height: y};
}

// Moves an input, or a chain of inputs, down to the box that it feeds. Otherwise it would float beside a tall box.
function lowerFeeders(rows) {
  const items = rows.flat().filter(item => !item.bend && !item.port);
  for (const item of items) item.feeder = item.down.length === 1 && item.up.every(tie => tie.item.feeder);
  for (const item of items.reverse().filter(item => item.feeder)) {
    const {item: next, shift} = item.down[0];
    const inLine = Math.abs(next.x + shift - item.x) < 1 && item.width <= next.width;
    if (inLine && next.feeder && next.up.length === 1) [item.rowBottom, next.rowTop] = [next.y - ROW_GAP, next.y];
    item.y = item.rowBottom - item.height;
  }
}

// Sets each item's rank, and gives a link one bend in each row that it passes. One that closes a cycle is `backwards`.
function intoRows(items, links) {
  for (const item of items) Object.assign(item, {rank: 0, leaving: [], entering: [], up: [], down: [], state: null});
  for (const link of links) link.from.leaving.push(link);
  const sorted = [];
  const visit = item => {
    item.state = "open";
    for (const link of item.leaving) {
      link.backwards = link.to.state === "open";
      if (!link.to.state) visit(link.to);
    }
    item.state = "done";
    sorted.push(item);
  };
  for (const item of items) if (!item.state) visit(item);
  const forwards = links.filter(link => !link.backwards);
  for (const item of items) item.leaving = item.leaving.filter(link => !link.backwards);
  for (const link of forwards) link.to.entering.push(link);

  const first = items.some(item => item.port === "in") ? 1 : 0;
  for (const item of [...sorted].reverse()) {
    item.rank = item.entering.reduce((rank, link) => Math.max(rank, link.from.rank + 1), item.port ? 0 : first);
  }
  const last = items.reduce((rank, item) => Math.max(rank, item.port ? 0 : item.rank + 1), 0);
  // Neighbours are counted and not links, since opening a box can split one link into several.
  const neighbours = ends => new Set(ends.map(end => end.port ?? end)).size;
  for (const item of sorted) {
    const below = neighbours(item.leaving.map(link => link.to));
    const above = neighbours(item.entering.map(link => link.from));
    if (item.port === "out") item.rank = last;
    else if (!item.port && below && below >= above) {
      item.rank = item.leaving.reduce((rank, link) => Math.min(rank, link.to.rank - 1), Infinity);
    }
  }

  const rows = [];
  const add = item => (rows[item.rank] ??= []).push(item);
  items.forEach(add);
  // A tie is the segment of a link between two neighbouring rows. A link's first and last ties refer back to it.
  const tie = (above, below, leaving, arriving) => {
    above.down.push({item: below, leaving, arriving});
    below.up.push({item: above, leaving, arriving});
  };
  for (const item of items) {
    const trunks = new Map();  // Links that leave one point share their bends until they branch.
    for (const link of item.leaving) {
      if (!trunks.has(link.outlet)) trunks.set(link.outlet, []);
      const trunk = trunks.get(link.outlet), passed = link.to.rank - item.rank - 1;
      while (trunk.length < passed) {
        const bend = {bend: true, width: 0, height: 0, rank: item.rank + trunk.length + 1, up: [], down: []};
        tie(trunk.at(-1) ?? item, bend, trunk.length ? null : link, null);
        trunk.push(bend);
        add(bend);
      }
      link.bends = trunk.slice(0, passed);
      tie(link.bends.at(-1) ?? item, link.to, passed ? null : link, link);
    }
  }
  return rows.filter(Boolean);
}

// Calls visit(row, side) on each row, going down and up in turn. `side` names the ties to the row just visited.
function sweep(rows, visit) {
  for (let pass = 0; pass <= SWEEPS; pass++) {
    for (const row of pass % 2 ? [...rows].reverse() : rows) visit(row, pass % 2 ? "down" : "up");
  }
}

const mean = values => values.reduce((a, b) => a + b, 0) / values.length;

// Boxes keep the order that they were first drawn in, so opening one never makes two others swap sides.
// Ports follow the order of their arrows outside the box, which is in `outside`.
function reduceCrossings(rows) {
  const number = row => row.forEach((item, place) => { item.place = (place + 0.5) / row.length; });
  // The items that have this key change places among themselves, and the others stay where they are.
  const sortBy = (row, key) => {
    const sorted = row.filter(item => key(item) !== undefined).sort((a, b) => key(b) - key(a) || b.place - a.place);
    row.forEach((item, place) => { if (key(item) !== undefined) row[place] = sorted.pop(); });
    number(row);
  };
  // A branch that starts further down, as the target's does, begins on the right of those that are under way.
  for (const row of rows) row.sort((a, b) => !a.up.length - !b.up.length);
  rows.forEach(number);
  sweep(rows, (row, side) => {
    for (const item of row) item.pull = item[side].length ? mean(item[side].map(tie => tie.item.place)) : undefined;
    sortBy(row, item => item.pull);
    sortBy(row, item => (item.port ? item.outside : item.firstPlace));
  });
  for (const item of rows.flat()) if (!item.port && !item.bend) item.firstPlace ??= item.place;
}

function placeAcross(rows) {
  const thin = item => item.bend || item.port;
  // Boxes line up with boxes and bends with bends, so the main path and the arrows around it are both straight.
  const wish = (item, side) => {
    const both = [...item.up, ...item.down];
    const kin = tie => (item.bend ? tie.item.bend : !thin(tie.item));
    const ties = [item[side].filter(kin), both.filter(kin), item[side], both].find(some => some.length);
    const wishes = (ties ?? []).map(tie => tie.item.x + tie.shift).sort((a, b) => a - b);
    return ties ? mean([wishes[(wishes.length - 1) >> 1], wishes[wishes.length >> 1]]) : item.x;
  };
  for (const item of rows.flat()) item.x = 0;
  sweep(rows, (row, side) => {
    // Each item goes as near to its preferred x as the order and the gaps allow. Neighbours that collide move as one.
    const groups = [];
    let offset = 0;
    row.forEach((item, place) => {
      const before = row[place - 1];
      if (before) offset += (before.width + item.width) / 2 + (thin(before) || thin(item) ? BEND_GAP : ITEM_GAP);
      if (before?.loops) offset += LOOP_GAP;
      item.offset = offset;
      const weight = item.bend ? 1e-4 : 1;
      const group = {items: [item], weight, x: wish(item, side) - offset};
      while (groups.length && groups.at(-1).x > group.x) {
        const other = groups.pop();
        group.x = (group.x * group.weight + other.x * other.weight) / (group.weight + other.weight);
        group.weight += other.weight;
        group.items = other.items.concat(group.items);
      }
      groups.push(group);
    });
    for (const group of groups) for (const item of group.items) item.x = group.x + item.offset;
  });
  const left = rows.reduce((least, row) => Math.min(least, row[0].x - row[0].width / 2), Infinity);
  for (const item of rows.flat()) item.x -= left;
  return rows.reduce((most, row) => Math.max(most, row.at(-1).x + row.at(-1).width / 2), 0);
}

"use strict";
// Lays out one box's content in rows, with arrows running down (Sugiyama, Tagawa and Toda, 1981).
//
// An item is {width, height, loops}, or {port: "in" | "out"} where an arrow crosses the box's border. A link is
// {from, to, fromX, toX}: the last two are where it meets each item, measured from that item's middle.
// `arrange` gives each item its middle `x` and top `y`, and each link its `bends`, and returns the size of it all.

const ROW_GAP = 24, ITEM_GAP = 24, BEND_GAP = 13, LOOP_GAP = 16, SWEEPS = 12;

function arrange(items, links) {
  const rows = intoRows(items, links);
  reduceCrossings(rows);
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

// An input that would float beside a tall box comes down to what it feeds, and so does a chain of them.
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
  for (const item of sorted) {
    if (item.port === "out") item.rank = last;
    else if (!item.port && item.leaving.length && item.leaving.length >= item.entering.length) {
      item.rank = item.leaving.reduce((rank, link) => Math.min(rank, link.to.rank - 1), Infinity);
    }
  }

  const rows = [];
  const add = item => (rows[item.rank] ??= []).push(item);
  items.forEach(add);
  const tie = (above, below, aboveX, belowX) => {
    above.down.push({item: below, shift: belowX - aboveX});
    below.up.push({item: above, shift: aboveX - belowX});
  };
  for (const item of items) {
    const trunks = new Map();  // links that leave one point share their bends until they part
    for (const link of item.leaving) {
      if (!trunks.has(link.fromX)) trunks.set(link.fromX, []);
      const trunk = trunks.get(link.fromX), passed = link.to.rank - item.rank - 1;
      while (trunk.length < passed) {
        const bend = {bend: true, width: 0, height: 0, rank: item.rank + trunk.length + 1, up: [], down: []};
        tie(trunk.at(-1) ?? item, bend, trunk.length ? 0 : link.fromX, 0);
        trunk.push(bend);
        add(bend);
      }
      link.bends = trunk.slice(0, passed);
      tie(link.bends.at(-1) ?? item, link.to, passed ? 0 : link.fromX, link.toX);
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

function reduceCrossings(rows) {
  const number = row => row.forEach((item, place) => { item.place = (place + 0.5) / row.length; });
  rows.forEach(number);
  sweep(rows, (row, side) => {
    const tied = row.filter(item => item[side].length);
    for (const item of tied) item.pull = mean(item[side].map(tie => tie.item.place + tie.shift / 1e5));
    tied.sort((a, b) => a.pull - b.pull);
    row.forEach((item, place) => { if (item[side].length) row[place] = tied.shift(); });
    number(row);
  });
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
    // The nearest places to those wished for that keep the order and the gaps: neighbours that collide move as one.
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

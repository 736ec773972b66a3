"use strict";
// Draws the diagram, and draws it again when a box opens or closes. All text goes in through textContent.

const PADDING = 14, HEADER = 26, LINE = 15, LOOP = 30, SIGN = 23;
const DRAG = 4;  // A click counts as a drag if the pointer moves by more pixels than this.
const {root, arrows, depth} = JSON.parse(document.getElementById("diagram").textContent);
const ruler = document.createElement("canvas").getContext("2d");

let followed = null;  // the box that was last kept in place, and how far the view was scrolled then
let pressed = null;  // the event of the pointer going down

const boxes = [];
(function index(box, parent) {
  Object.assign(box, {parent, level: parent ? parent.level + 1 : 0});
  boxes[box.id] = box;
  for (const child of box.children) index(child, box);
})(root, null);

function textWidth(text, heading) {
  ruler.font = `${heading ? "bold 13px" : "11.5px"} ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width;
}

// Returns the outermost closed box around an operation, or the operation itself if all boxes around it are open.
function shown(box) {
  let found = box;
  for (let outer = box; outer; outer = outer.parent) if (!outer.open) found = outer;
  return found;
}

// An arrow becomes one link in each open box that it passes through, joined at ports on their borders.
function route() {
  for (const box of boxes) Object.assign(box, {links: new Map(), ports: new Map(), loops: false});
  const loops = new Map();
  for (const [sourceId, targetId, kind] of arrows) {
    const source = shown(boxes[sourceId]), target = shown(boxes[targetId]), signal = `${source.id} ${kind}`;
    if (kind === "recurrent") {
      loops.set(`${signal} ${target.id}`, {source, target});
      source.loops = target.loops = true;
      continue;
    }
    const port = (box, side) => {
      if (!box.ports.has(signal)) box.ports.set(signal, {port: side, id: side, width: 0, height: 0});
      return box.ports.get(signal);
    };
    const link = (box, from, to) => {
      const key = `${signal} ${from.id} ${to.id}`, outlet = from.open ? signal : null;
      if (!box.links.has(key)) box.links.set(key, {from, to, signal, kind, outlet, ends: new Set([source])});
      box.links.get(key).ends.add(target);
    };
    let from = source, to = target;
    while (from.parent !== to.parent) {
      if (from.level >= to.level) {
        link(from.parent, from, port(from.parent, "out"));
        from = from.parent;
      } else {
        link(to.parent, port(to.parent, "in"), to);
        to = to.parent;
      }
    }
    if (from !== to) link(from.parent, from, to);
  }
  return [...loops.values()];
}

// Orders the rows from the outside in, so that arrows cross a box's border in the order that they have outside it.
function orderInside(box) {
  const links = [...box.links.values()];
  box.rows = order([...box.children, ...box.ports.values()], links);
  for (const {from, to, signal, bends} of links.filter(link => !link.backwards)) {
    if (from.open) from.ports.get(signal).outside ??= (bends[0] ?? to).place;
  }
  for (const child of box.rows.flat().filter(item => item.open)) {
    for (const {from, signal, bends} of child.entering) {
      // Arrows that come from one open box keep the order in which they left it.
      const within = !bends.length && from.open ? from.ports.get(signal).place / 1e5 : 0;
      child.ports.get(signal).outside = (bends.at(-1) ?? from).place + within;
    }
    orderInside(child);
  }
}

function measure(box) {
  if (!box.open) {
    const heading = textWidth(box.heading, true) + (box.children.length ? 24 : 0);
    box.width = Math.max(heading, ...box.lines.map(line => textWidth(line))) + 22;
    box.height = 26 + LINE * box.lines.length;
    return;
  }
  box.children.forEach(measure);
  const links = [...box.links.values()];
  const anchor = (item, signal) => (item.open ? item.ports.get(signal).x + item.inset - item.width / 2 : 0);
  for (const link of links) [link.fromX, link.toX] = [link.from, link.to].map(end => anchor(end, link.signal));
  const size = arrange(box.rows);
  const room = box.children.some(child => child.loops) || links.some(link => link.backwards) ? LOOP : 0;
  const sides = [...box.ports.values()].map(port => port.port);
  // The caption stays clear of the arrows that come in at the top.
  const widths = [textWidth(box.heading, true) + 14, ...box.counts.map(count => textWidth(count))];
  const caption = box.parent ? Math.max(...widths) + 20 : 0;
  const incoming = links.filter(link => link.from.port);
  const entry = Math.min(...incoming.map(({from, bends}) => Math.min(from.x, bends[0]?.x ?? Infinity)));
  box.inset = Math.max(PADDING, caption - entry);
  box.width = Math.max(box.inset + size.width + PADDING + room, caption);
  box.top = (box.parent ? HEADER + LINE * box.counts.length : PADDING) - (sides.includes("in") ? 16 : 0);
  box.height = box.top + size.height + (sides.includes("out") ? -8 : PADDING);
}

function add(parent, name, attributes, text) {
  const element = parent.appendChild(document.createElementNS(picture.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

function drawBox(box, left, top, layers) {
  Object.assign(box, {left, pageTop: top});
  if (box.parent) {
    const classes = `box ${box.role} ${box.open ? "open" : ""} ${box.level % 2 ? "" : "even"}`;
    const group = box.element = add(layers.boxes, "g", {class: classes, transform: `translate(${left} ${top})`});
    add(group, "title", {}, box.name);
    add(group, "rect", {width: box.width, height: box.height, rx: 7});
    if (box.open) add(group, "path", {d: `M0 0H${handleWidth(box)}V${HEADER - 3}H0Z`, class: "handle"});
    const place = box.open ? {x: 10} : {x: box.width / 2, "text-anchor": "middle"};
    add(group, "text", {...place, y: 18, class: "heading", dx: box.open ? SIGN - 10 : 0}, box.heading);
    (box.open ? box.counts : box.lines).forEach((line, i) => add(group, "text", {...place, y: 33 + LINE * i}, line));
    if (box.children.length) makeButton(box, group);
    group.onmouseenter = () => light(box, layers.paths);
    group.onmouseleave = () => light(null, layers.paths);
  }
  if (!box.open) return;
  const x = left + box.inset, y = top + box.top;
  for (const child of box.children) drawBox(child, x + child.x - child.width / 2, y + child.y, layers);
  for (const link of box.links.values()) {
    const arrives = link.backwards || !(link.to.port || link.to.open);
    const course = link.backwards ? loop(link.from, link.to) : curve(box, link, x, y);
    layers.paths.set(drawPath(layers, course, link.kind, arrives), link.ends);
  }
}

function drawPath(layers, d, kind, arrives) {
  return add(layers.arrows, "path", {d, class: kind, ...(arrives ? {"marker-end": "url(#head)"} : {})});
}

// Returns the path of a link. It runs straight down through each row, and bends only in the gaps between rows.
function curve(box, {from, to, fromX, toX, bends}, left, top) {
  let x = from.x + fromX, y = from.rowBottom;
  let d = `M${left + x} ${from.port ? box.pageTop : top + from.y + from.height} V${top + y}`;
  const lean = to.port || to.open ? 0 : Math.max(-1, Math.min(1, ((bends.at(-1)?.x ?? x) - to.x) / 60));
  for (const next of [...bends, to]) {
    const nextX = next === to ? to.x + toX + lean * to.width * 0.28 : next.x, middle = top + (y + next.rowTop - 5) / 2;
    const end = top + next.rowTop - (next === to ? 6 : 0);  // An arrowhead needs a straight piece.
    d += ` C${left + x} ${middle} ${left + nextX} ${middle} ${left + nextX} ${end}`;
    [x, y] = [nextX, next.rowBottom];
    d += ` V${next !== to ? top + y : to.port ? box.pageTop + box.height : top + to.y}`;
  }
  return d;
}

// Returns the path of an arrow that leads back up, around the right-hand side of its boxes.
function loop(from, to) {
  const [x1, y1] = [from.left + from.width, from.pageTop + from.height / 2 + 8];
  const [x2, y2] = [to.left + to.width, to.pageTop + to.height / 2 - (from === to ? 8 : 16)];
  const far = Math.max(x1, x2) + (from === to ? 26 : 46);
  return `M${x1} ${y1} C${far} ${y1} ${far} ${y2} ${x2} ${y2}`;
}

function light(box, paths) {
  for (const [path, ends] of paths) path.classList.toggle("lit", ends.has(box));
}

// Returns the width of the sign and the heading, where a click closes an open box. No arrow runs through them.
function handleWidth(box) {
  return SIGN + textWidth(box.heading, true) + 6;
}

// A click anywhere opens a closed box. Only its heading closes an open one, and a drag that selects text does neither.
function makeButton(box, group) {
  add(group, "text", {x: 9, y: 18, class: "sign"}, box.open ? "−" : "+");
  for (const [key, value] of Object.entries({role: "button", tabindex: 0, "aria-expanded": box.open})) {
    group.setAttribute(key, value);
  }
  group.onclick = event => {
    const dragged = pressed && Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY) > DRAG;
    if (!event.detail) toggle(box);  // This is a screen reader's click, which has no pointer.
    else if (!dragged && (!box.open || event.target.matches(".handle, .heading, .sign"))) toggle(box, event.clientX);
  };
  group.onkeydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    toggle(box);
  };
}

// Returns the point of a box's heading in the picture: the middle of its text, at the top of its box.
function headingOf(box) {
  return {x: box.left + (box.open ? SIGN + textWidth(box.heading, true) / 2 : box.width / 2), y: box.pageTop};
}

// Opens or closes a box. Its heading keeps its place on the screen, and moves sideways only to stay under the pointer.
function toggle(box, pointerX) {
  let place = onScreen(headingOf(box));
  box.open = !box.open;
  draw(null);
  const heading = headingOf(box);
  if (pointerX === undefined) {
    place = broughtIntoView(place, HEADER);
  } else {
    const left = place.x - (heading.x - box.left), width = box.open ? handleWidth(box) : box.width;
    place.x += pointerX - clamp(pointerX, left + 3, left + width - 3);
  }
  pin(heading, place);
  followed = {box, scrollTop: view.scrollTop};
  box.element.focus({preventScroll: true});
}

// Guesses which box the reader is looking at. It is the box that was last kept in place, if the reader has hardly
// scrolled since. Otherwise it is the box nearest to the middle of the view.
function boxInSight() {
  const stayed = followed && Math.abs(view.scrollTop - followed.scrollTop) < view.clientHeight / 4;
  if (stayed && isInView(onScreen(headingOf(shown(followed.box))))) return followed.box;
  const middle = middleOfView(), top = onScreen({x: 0, y: 0}).y;
  if (!view.scrollTop) middle.y = top;  // A reader who has not scrolled is looking at the top.
  const distance = box => {
    const {x, y} = onScreen({x: box.left + box.width / 2, y: box.pageTop + box.height / 2});
    return Math.hypot(x - middle.x, y - middle.y);
  };
  const closed = boxes.filter(box => box.parent && !box.open && shown(box) === box);
  return closed.reduce((nearest, box) => (distance(box) < distance(nearest) ? box : nearest), closed[0]);
}

function showDepth(level) {
  const box = boxInSight();
  const place = box && broughtIntoView(onScreen(headingOf(shown(box))), 2 * HEADER);
  draw(level);
  if (!box) return;
  // A box that is wider than the view shows its left side, where its heading is.
  const {left, width, pageTop} = shown(box);
  const x = left + Math.min(width, view.clientWidth - PADDING) / 2;
  scrollNear({x, y: pageTop}, {x: middleOfView().x, y: place.y});
  followed = {box, scrollTop: view.scrollTop};
}

function draw(level) {
  if (level) for (const box of boxes) box.open = box.opens !== null && box.opens <= level;
  for (const button of document.querySelectorAll("button")) button.ariaPressed = +button.dataset.depth === level;
  const loops = route();
  orderInside(root);
  measure(root);
  picture.replaceChildren();
  picture.setAttribute("width", root.width);
  picture.setAttribute("height", root.height);
  picture.setAttribute("viewBox", `0 0 ${root.width} ${root.height}`);
  const marker = {id: "head", viewBox: "0 0 7 6", refX: 6.5, refY: 3, markerWidth: 7, markerHeight: 6, orient: "auto"};
  add(add(picture, "marker", {...marker, markerUnits: "userSpaceOnUse"}), "path", {d: "M0 0L7 3L0 6Z"});
  const layers = {boxes: add(picture, "g", {}), arrows: add(picture, "g", {}), paths: new Map()};
  drawBox(root, 0, 0, layers);
  for (const {source, target} of loops) drawPath(layers, loop(source, target), "recurrent", true);
}

for (const button of document.querySelectorAll("button")) button.onclick = () => showDepth(+button.dataset.depth);
picture.onpointerdown = event => { pressed = event; };
draw(depth);
if (root.children.length) scrollNear(headingOf(root.rows[0][0]), {x: middleOfView().x, y: Infinity});

"use strict";
// Scrolls the picture so that the reader keeps their place. A point is in the picture, and a place is on the screen.

const view = document.querySelector("main"), sheet = document.getElementById("sheet");
const picture = document.getElementById("picture");
const SCROLLING_KEYS = ["PageDown", "PageUp", "Home", "End", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight", " "];

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function viewBounds() {
  const {left, top} = view.getBoundingClientRect();
  return {left, top, right: left + view.clientWidth, bottom: top + view.clientHeight};
}

function middleOfView() {
  const {left, top, right, bottom} = viewBounds();
  return {x: (left + right) / 2, y: (top + bottom) / 2};
}

function onScreen(point) {
  const {left, top} = picture.getBoundingClientRect();
  return {x: left + point.x, y: top + point.y};
}

function isInView({x, y}) {
  const {left, top, right, bottom} = viewBounds();
  return x >= left && x <= right && y >= top && y <= bottom;
}

// Returns the nearest place in the view that has this much room below it.
function broughtIntoView({x, y}, room) {
  const {left, top, right, bottom} = viewBounds();
  return {x: x < left || x > right ? (left + right) / 2 : x, y: clamp(y, top, bottom - room)};
}

// Puts a point exactly at a place. Where the picture cannot scroll that far, blank space is added beside it.
function pin(point, place) {
  const bounds = viewBounds();
  movePicture(Math.round(place.x - point.x - bounds.left), Math.round(place.y - point.y - bounds.top));
}

// Brings a point as near to a place as it gets with no blank space. A picture narrower than the view is centred.
function scrollNear(point, place) {
  const bounds = viewBounds(), {width, height} = picture.getBoundingClientRect();
  const spareWidth = view.clientWidth - width, spareHeight = view.clientHeight - height;
  const left = spareWidth > 0 ? spareWidth / 2 : clamp(place.x - point.x - bounds.left, spareWidth, 0);
  const top = spareHeight > 0 ? 0 : clamp(place.y - point.y - bounds.top, spareHeight, 0);
  movePicture(Math.round(left), Math.round(top));
}

// Puts the picture's top left corner this far from the view's.
function movePicture(left, top) {
  const {width, height} = picture.getBoundingClientRect();
  // These sizes include the room of the scrollbars, which may come or go.
  const right = left < 0 ? view.offsetWidth - left - width : 0;
  const bottom = top < 0 ? view.offsetHeight - top - height : 0;
  sheet.style.padding = [top, right, bottom, left].map(room => `${Math.max(0, Math.ceil(room))}px`).join(" ");
  view.scrollTo(Math.max(0, -left), Math.max(0, -top));
}

// When the window changes its width, as when a phone is turned, the middle of the view stays in the middle.
let viewWidth = view.clientWidth;
addEventListener("resize", () => {
  if (view.clientWidth === viewWidth) return;
  const corner = onScreen({x: 0, y: 0}), {left} = viewBounds();
  scrollNear({x: left + viewWidth / 2 - corner.x, y: 0}, {x: middleOfView().x, y: corner.y});
  viewWidth = view.clientWidth;
});

// Keys scroll what has the focus, and the picture is all that can scroll. Space on a button still presses it.
addEventListener("keydown", event => {
  const pressesButton = event.key === " " && event.target.matches("button");
  if (SCROLLING_KEYS.includes(event.key) && !pressesButton && !view.contains(document.activeElement)) {
    view.focus({preventScroll: true});
  }
}, {capture: true});
view.focus({preventScroll: true});

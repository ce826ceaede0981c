// Zoom, search and the line of details. A frame's numbers are in events, so zooming loses no precision.
(() => {
  "use strict";
  const byId = (id) => document.getElementById(id);
  const margin = Number(byId("frames").dataset.margin);
  const letterWidth = Number(byId("frames").dataset.letterWidth);
  const fullWidth = document.documentElement.viewBox.baseVal.width - 2 * margin;

  // Each comes after its caller, from left to right.
  const frames = Array.from(byId("frames").children, (element) => {
    const [title, rect, label] = element.children;
    const [name, numbers] = title.textContent.split("\n");
    const start = Number(element.dataset.start);
    const end = start + Number(element.dataset.count);
    return { element, rect, label, name, numbers, start, end, depth: Number(element.dataset.depth) };
  });
  const whole = frames[0];

  function fitted(text, width) {
    const room = Math.floor(Math.max(width - 6, 0) / letterWidth);
    if (text.length <= room) return text;
    return room < 3 ? "" : text.slice(0, room - 2) + "..";
  }

  function zoom(focus) {
    const scale = fullWidth / (focus.end - focus.start);
    for (const frame of frames) {
      const start = Math.max(frame.start, focus.start);
      const width = (Math.min(frame.end, focus.end) - start) * scale;
      frame.element.classList.toggle("hidden", !(width > 0));
      frame.element.classList.toggle("caller", frame.depth < focus.depth);
      if (!(width > 0)) continue;
      const x = margin + (start - focus.start) * scale;
      frame.rect.setAttribute("x", x);
      frame.rect.setAttribute("width", width);
      frame.label.setAttribute("x", x + 3);
      frame.label.textContent = fitted(frame.name, width);
    }
    byId("reset").classList.toggle("hidden", focus === whole);
  }

  // The text itself matches too, so that "operator()" and "c++" find what they say.
  function matcherFor(text) {
    let pattern = null;
    try {
      pattern = new RegExp(text, "i");
    } catch {
      // It is only text, then.
    }
    return (name) => text !== "" && (name.includes(text) || (pattern !== null && pattern.test(name)));
  }

  function search(text) {
    const matches = matcherFor(text);
    let count = 0;
    let countedTo = 0;
    for (const frame of frames) {
      const found = frame !== whole && matches(frame.name);
      frame.element.classList.toggle("match", found);
      // A match inside another adds nothing.
      if (found && frame.start >= countedTo) {
        count += frame.end - frame.start;
        countedTo = frame.end;
      }
    }
    byId("matched").textContent = text === "" ? "" : `Matched: ${((100 * count) / (whole.end || 1)).toFixed(2)}%`;
  }

  for (const frame of frames) {
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("mouseover", () => {
      byId("details").textContent = fitted(`${frame.numbers}: ${frame.name}`, fullWidth - 130);
    });
    frame.element.addEventListener("mouseout", () => {
      byId("details").textContent = "";
    });
  }
  byId("reset").addEventListener("click", () => zoom(whole));
  byId("search").addEventListener("input", (event) => search(event.target.value));
  byId("search-box").classList.remove("hidden");
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") {
      search((byId("search").value = ""));
      zoom(whole);
    } else if (event.key === "f" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      byId("search").focus();
    }
  });
})();

// Templates and hooks. A string in a template only ever becomes text.

import { h } from "preact";
import htm from "./vendor/htm/htm.mjs";
import { useLayoutEffect, useState } from "./vendor/preact/hooks.mjs";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/preact/hooks.mjs";
export const html = htm.bind(h);

// Renders the component again whenever one of these sends a "change" event.
export function useChanges(...sources) {
  const [, setCount] = useState(0);
  useLayoutEffect(() => {
    const render = () => setCount((count) => count + 1);
    for (const source of sources) source.addEventListener("change", render);
    return () => sources.forEach((source) => source.removeEventListener("change", render));
  }, sources);
}

export function useWidth(ref) {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => requestAnimationFrame(() => setWidth(ref.current?.clientWidth ?? 0)));
    observer.observe(ref.current);
    setWidth(ref.current.clientWidth);
    return () => observer.disconnect();
  }, []);
  return width;
}

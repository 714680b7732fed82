// A name's colour follows from the name alone, so it is the same in every window and on every day.

const HUES = [60, 95, 135, 165, 195, 230, 260, 290, 320, 350]; // Red is left to failures.
const LIGHTNESSES = [0.6, 0.69, 0.78];

export function colourOf(name) {
  let hash = 0;
  for (const character of name) hash = (hash * 780 + character.codePointAt(0)) % 1_000_003;
  const hue = HUES[(3 * hash) % HUES.length]; // So names such as user1 and user2 are three hues apart.
  return `oklch(${LIGHTNESSES[Math.floor(hash / HUES.length) % LIGHTNESSES.length]} 0.12 ${hue})`;
}

// A canvas can't use the style sheet's variables by itself.
export const themed = (variable) => getComputedStyle(document.documentElement).getPropertyValue(variable).trim();

// A canvas has to be painted again when this changes.
export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

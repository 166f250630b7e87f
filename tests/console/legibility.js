// Returns what is wrong with the page: text under WCAG AA's contrast, and anything cut off at the side.

const pixel = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
const seen = new Map();

// The colour that these give, each painted over the last.
function blend(layers) {
  const key = layers.join();
  if (!seen.has(key)) {
    for (const [color, alpha] of [["#fff", 1], ...layers]) {
      [pixel.fillStyle, pixel.globalAlpha] = [color, alpha];
      pixel.fillRect(0, 0, 1, 1);
    }
    seen.set(key, [...pixel.getImageData(0, 0, 1, 1).data]);
  }
  return seen.get(key);
}

function luminance(color) {
  const [r, g, b] = color.map((c) => (c / 255 <= 0.04045 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

function contrast(element, style, opacity) {
  const behind = [];
  for (let each = element; each; each = each.parentElement) {
    behind.unshift([getComputedStyle(each).backgroundColor, 1]);
    opacity *= getComputedStyle(each).opacity;
  }
  const both = [blend(behind), blend([...behind, [style.color, opacity]])].map(luminance);
  return (Math.max(...both) + 0.05) / (Math.min(...both) + 0.05);
}

const faults = new Set();
const width = document.documentElement.clientWidth;
if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
for (const element of document.body.querySelectorAll("*")) {
  const own = [...element.childNodes].filter((node) => node.nodeType === Node.TEXT_NODE);
  const text = own.map((node) => node.data).join("").trim() || (element.matches("input, select") && element.name);
  if (!text || !element.checkVisibility() || element.matches("option, svg *")) continue;
  const name = `${element.localName}.${element.className} "${text.slice(0, 30)}"`;
  const styles = [getComputedStyle(element)];
  if (element.placeholder) styles.push(getComputedStyle(element, "::placeholder"));
  for (const style of styles) {
    const isLarge = parseFloat(style.fontSize) >= (style.fontWeight >= 700 ? 18.67 : 24);
    const ratio = contrast(element, style, style === styles[0] ? 1 : style.opacity);
    if (ratio < (isLarge ? 3 : 4.5)) faults.add(`${name} has a contrast of ${ratio.toFixed(2)}`);
  }
  const edge = (element.closest("td") ?? document.documentElement).getBoundingClientRect().right;
  const mayScroll = element.closest("#values, .events td div, .events .row");
  if (!mayScroll && element.getBoundingClientRect().right > Math.min(width, edge) + 1) faults.add(`${name} is cut off`);
}
return [...faults];

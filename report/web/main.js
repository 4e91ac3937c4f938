// Puts the page together.

import { followAddress } from "uvmprof/address.js";
import { adviceSection } from "uvmprof/advice.js";
import { element, fill } from "uvmprof/dom.js";
import { explorer } from "uvmprof/explorer.js";
import { findings } from "uvmprof/findings.js";
import { memorySection } from "uvmprof/memory.js";
import { sharingSection } from "uvmprof/sharing.js";
import { timeSection } from "uvmprof/times.js";

const sections = [findings(), explorer(), sharingSection(), memorySection(), adviceSection(), timeSection()];
const links = sections.map(
  (it) => it && element("a", { href: `#${it.id}` }, it.ariaLabel ?? it.querySelector("h2")?.textContent),
);

for (const page of document.querySelectorAll("#page")) fill(page, sections);
for (const navigation of document.querySelectorAll("nav")) fill(navigation, links);
followAddress();

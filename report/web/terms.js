// What the page's words mean. Pointing at one says so.

/** @type {Record<string, string | undefined>} */
export const TERMS = {
  Holder: "The CPU or GPU that has the page in its own memory.",
  GPU: "Who touched the page.",
  Sharing: "Whether kernels on several GPUs touched the page, and whether any wrote it.",
  class: "What over 90% of the touched pages agree on: private or shared, and how they are accessed.",
  pattern: "How data passes between GPUs in the program's loop.",
  touched: "Pages that some kernel read or wrote.",
  touches: "A touch is one agent's use of one managed page in one epoch.",
  shared: "Pages that kernels on two or more GPUs touched.",
  "and written": "Shared pages that some GPU wrote.",
  "by several": "Shared pages that two or more GPUs wrote.",
  "truly shared": "Pages with a word that one GPU wrote and another touched.",
  "falsely shared": "Pages that one GPU wrote and another touched, but in different words.",
  agent: "The CPU or one GPU.",
  faults: "Times that an agent touched a page that it had no mapping for, and waited for the driver.",
  returns: "Moves back to an agent that had held the page before.",
  remote: "Bytes accessed in another agent's memory, without moving the page.",
  traffic: "Migrated bytes plus remote ones.",
  stall: "The modelled time lost to faults, migrations and remote accesses, summed over all agents.",
  epochs: "An epoch is usually one launch. Each GPU numbers its own from 0.",
};

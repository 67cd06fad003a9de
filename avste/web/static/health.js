// Turns what goes wrong in a running session into messages.

import { Recent } from "./common.js";
import { notify, withdraw } from "./notices.js";

const FACELESS_STEPS = 20; // 1.6 s, so that a turn of the head brings no message
const JUDGED_STEPS = 40;
const MAX_LOST_BLOCKS = 4; // in that many steps
const SILENT_MS = 3000;
const SLOW_FOR_MS = 3000;

const MESSAGES = {
  face: "No face is in view, so the model goes by the sound alone. It needs a whole face, from the front.",
  video: "The picture is missing or comes too late, so the model goes by the sound alone.",
  lost: "The connection to the server was lost. Trying again…",
  silent: "The server is not answering. Waiting for it…",
  server:
    "The server cannot keep up, so some sound is skipped to keep the delay short. Close other tabs or programs, or use a smaller model.",
  link: "The connection or this computer cannot keep up, so some sound is skipped to keep the delay short.",
};

export class Health {
  constructor() {
    this.ready();
  }

  ready() {
    withdraw("connection");
    this.skipped = new Recent(JUDGED_STEPS).add(0);
    this.missed = new Recent(JUDGED_STEPS).add(0);
    this.missedBlocks = this.facelessSteps = 0;
    this.sawFace = null; // in the newest answer about a frame
    this.answerMs = performance.now();
  }

  lost() {
    ["face", "slow"].forEach(withdraw);
    notify("connection", MESSAGES.lost, { error: true });
  }

  mouth({ lips }) {
    this.sawFace = lips !== null;
  }

  step({ lips, skipped }) {
    withdraw("connection");
    this.answerMs = performance.now();
    this.facelessSteps = lips ? 0 : this.facelessSteps + 1;
    if (this.facelessSteps < FACELESS_STEPS) withdraw("face");
    else notify("face", this.sawFace === false ? MESSAGES.face : MESSAGES.video);

    const tooMany = (totals, total) => total - totals.add(total).values[0] > MAX_LOST_BLOCKS;
    const [server, link] = [tooMany(this.skipped, skipped), tooMany(this.missed, this.missedBlocks)];
    if (server || link) notify("slow", server ? MESSAGES.server : MESSAGES.link, { forMs: SLOW_FOR_MS });
  }

  played({ late }) {
    this.missedBlocks += late;
  }

  dropped() {
    this.missedBlocks++;
    if (performance.now() - this.answerMs > SILENT_MS) notify("connection", MESSAGES.silent, { error: true });
  }
}

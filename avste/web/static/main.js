// Starts and stops a session, and hands its messages to the parts of the page.

import { $, choose, chosen, levelDb, onFile } from "./common.js";
import { Delay } from "./delay.js";
import { Downloads } from "./downloads.js";
import { clearMouth, showMouth, showSource } from "./face.js";
import { Health } from "./health.js";
import { Mixer } from "./mixer.js";
import { notify, withdraw, withdrawAll } from "./notices.js";
import { Plots } from "./plots.js";
import { Session } from "./session.js";
import { openCamera, openFile } from "./sources.js";

const about = await (await fetch("about.json")).json();
const plots = new Plots(about);
const delay = new Delay(about);
const mixer = new Mixer(about);
const downloads = new Downloads(about);
let session = null;
let health = null;
let listening = null; // the user's own choice, once there is one

async function start(open) {
  withdrawAll();
  allowStart(false);
  let starting = null; // the server can refuse a session, and so stop it, while it starts
  try {
    const source = await open();
    health = new Health();
    session = starting = new Session(about, source, receive);
    source.onEnded(stop);
    showSource(source);
    plots.clear();
    plots.say("Connecting…", "Waiting for the server.");
    // Through loudspeakers, a microphone would feed back.
    choose("listen", listening ?? (source.isCamera ? "mute" : "enhanced"));
    session.talk(chosen("talk-mode"));
    await session.start();
    if (session !== starting) return;
    mixer.attach(session);
    document.body.dataset.state = "running";
    $("stop").hidden = false;
  } catch (error) {
    if (session === starting) stop(error.message);
  } finally {
    allowStart(true);
  }
}

function stop(problem) {
  session?.close();
  session = null;
  mixer.attach(null);
  showSource(null);
  delay.clear();
  plots.say("Not running", "Start the camera, or play a video file.");
  document.body.dataset.state = "idle";
  $("stop").hidden = true;
  withdrawAll();
  if (problem) notify("stopped", problem, { error: true });
}

function receive(message) {
  health[message.type]?.(message);
  if (message.type === "step") {
    showStep(message);
  } else if (message.type === "mouth") {
    showMouth(session.source.video, message);
  } else if (message.type === "played") {
    delay.update(message.wait, session.deviceLatencyMs);
  } else if (message.type === "ready") {
    Object.assign(about, message.about); // the server may have come back with other models
    describeServer();
  } else if (message.type === "lost") {
    clearMouth();
    delay.clear();
    plots.say("Not connected", "It goes on as soon as the server is back.");
  } else if (message.type === "refusal") {
    stop(`The server has ended this stream: ${message.reason}.`);
  }
}

function showStep(step) {
  const size = about.block_samples;
  const channels = Array.from({ length: step.channels }, (_, n) => step.sound.subarray(n * size, (n + 1) * size));
  plots.add(step, channels);
  downloads.add(channels);
  delay.computeMs.add(step.compute_ms);
  mixer.measureVoice();

  $("agent-level").value = channels[2] ? levelDb(channels[2]) : $("agent-level").min;
  if (step.caption !== null) $("caption").textContent = step.caption;
  if (step.talk_refusal && chosen("talk-mode") !== "off") {
    choose("talk-mode", "off");
    notify("talk", `You cannot talk to ${about.partner} now: ${step.talk_refusal}.`, { error: true });
  }
}

function allowStart(allowed) {
  $("use-camera").disabled = $("use-file").disabled = !allowed;
}

function describeServer() {
  $("model").textContent = `${about.model} on ${about.device.toUpperCase()}`;
  $("talk").hidden = $("downloads").querySelector('[value="agent"]').hidden = !about.partner;
  $("talk-title").textContent = `Talk to ${about.partner}`;
}

describeServer();
$("use-camera").onclick = () => start(openCamera);
onFile("use-file", "video-file", (file) => start(() => openFile(file)));
$("stop").onclick = () => stop();
$("listen").onchange = ({ isTrusted }) => {
  if (isTrusted) listening = chosen("listen");
  session?.listen(chosen("listen"));
  $("before").parentElement.classList.toggle("heard", chosen("listen") === "raw");
  $("after").parentElement.classList.toggle("heard", chosen("listen") === "enhanced");
};
$("talk-mode").onchange = () => {
  withdraw("talk");
  session?.talk(chosen("talk-mode"));
};

if (isSecureContext) {
  allowStart(true);
} else {
  stop("Browsers allow live sound only on localhost or over HTTPS. Forward the port with SSH, or give the server a certificate.");
}

// In a worker, so that drawing never holds up sound: the connection to the server.
// avste/web/protocol.py describes the messages.

// Beyond these, input is dropped, since it would only queue in the network.
const MAX_UNANSWERED = { block: 8, frame: 4 };
const RETRY_MS = 1500;
const JPEG_QUALITY = 0.8;

let about, audio, socket, talk, unanswered;
let ready = false;
let encoding = false;
let clock = null; // the newest block's end, on the audio's clock and in wall time
const canvas = new OffscreenCanvas(1, 1);
const context = canvas.getContext("2d", { willReadFrequently: true });

onmessage = ({ data }) => {
  if (data.type === "start") {
    ({ about, audio } = data);
    audio.onmessage = ({ data: { time, block } }) => sendBlock(time, block);
    connect();
  } else if (data.type === "frame") {
    sendFrame(data.picture, data.wallMs);
  } else {
    talk = data;
    if (ready) send(talk);
  }
};

function connect() {
  let refused = false;
  unanswered = { block: [], frame: [] };
  socket = new WebSocket(new URL("stream", location.href.replace(/^http/, "ws")));
  socket.binaryType = "arraybuffer";
  socket.onmessage = ({ data }) => {
    const end = 2 + new DataView(data).getUint16(0, true);
    const header = JSON.parse(new TextDecoder().decode(data.slice(2, end)));
    refused ||= header.type === "refusal";
    postMessage({ ...header, ...receive(header, data.slice(end)) });
  };
  socket.onclose = () => {
    ready = false;
    if (refused) return;
    postMessage({ type: "lost" });
    setTimeout(connect, RETRY_MS);
  };
}

// Returns the parts of the payload.
function receive({ type, time, channels }, payload) {
  if (type === "ready") {
    ready = true;
    if (talk) send(talk);
  } else if (type === "mouth") {
    answered("frame", time);
    return { jpeg: new Blob([payload]) };
  } else if (type === "step") {
    answered("block", time);
    const sound = new Int16Array(payload, 0, channels * about.block_samples);
    audio.postMessage({ time, sound });
    return { sound, levels: new Uint8Array(payload, sound.byteLength) };
  }
  return {};
}

// An answer also stands for whatever the server skipped before it.
function answered(type, time) {
  unanswered[type] = unanswered[type].filter((sent) => sent > time);
}

const hasRoom = (type) => ready && unanswered[type].length < MAX_UNANSWERED[type];

function sendBlock(time, block) {
  clock = { time: time + block.length, wallMs: performance.timeOrigin + performance.now() };
  if (hasRoom("block")) send({ type: "block", time }, block.buffer);
  else if (ready) postMessage({ type: "dropped" });
}

async function sendFrame(picture, wallMs) {
  if (encoding || !clock || !hasRoom("frame")) return picture.close();
  const time = Math.round(clock.time + ((wallMs - clock.wallMs) * about.sample_rate) / 1000);
  const scale = Math.min(1, about.max_frame_pixels / Math.max(picture.width, picture.height));
  canvas.width = Math.max(1, Math.round(scale * picture.width));
  canvas.height = Math.max(1, Math.round(scale * picture.height));
  context.drawImage(picture, 0, 0, canvas.width, canvas.height);
  picture.close();
  encoding = true;
  try {
    const jpeg = await canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
    const bytes = await jpeg.arrayBuffer();
    if (ready) send({ type: "frame", time }, bytes);
  } finally {
    encoding = false;
  }
}

function send(header, payload = new ArrayBuffer(0)) {
  const text = new TextEncoder().encode(JSON.stringify(header));
  const message = new Uint8Array(2 + text.length + payload.byteLength);
  new DataView(message.buffer).setUint16(0, text.length, true);
  message.set(text, 2);
  message.set(new Uint8Array(payload), 2 + text.length);
  socket.send(message);
  unanswered[header.type]?.push(header.time);
}

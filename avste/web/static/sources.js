// Where picture and sound come from: a camera with a microphone, or a video file.

import { Microphone } from "./microphone.js";

// The model must get the sound as it is, without the browser's own processing.
const MICROPHONE = {
  echoCancellation: false,
  noiseSuppression: false,
  autoGainControl: false,
  channelCount: 1,
  latency: 0,
};
const CAMERA = { width: 640, height: 480, frameRate: 30, facingMode: "user" };

const REFUSALS = {
  NotAllowedError:
    "The browser was not allowed to use the camera and microphone. Allow them in its address bar and start again, or play a video file.",
  NotFoundError: "No camera or no microphone was found. Connect one, or play a video file.",
  NotReadableError: "The camera or the microphone could not be opened. Another program may be using it.",
};

export async function openCamera() {
  let stream;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: MICROPHONE, video: CAMERA });
  } catch (error) {
    throw new Error(REFUSALS[error.name] ?? `The camera could not be started: ${error.message}`);
  }
  const [sound] = stream.getAudioTracks();
  const bufferMs = 1000 * (sound.getSettings().latency ?? 0);
  let microphone = null;
  const video = newVideo({ srcObject: new MediaStream(stream.getVideoTracks()), muted: true });
  return {
    name: "Camera",
    isCamera: true,
    video,
    soundIn(context) {
      try {
        microphone = new Microphone(context, sound);
        return microphone.output;
      } catch {
        throw new Error("This browser cannot resample the microphone. Use Chrome, Chromium or Edge.");
      }
    },
    // Sound passes the device, and then waits for a buffer's length to enter the graph.
    latencyMs: () => (sound.stats?.latency ?? bufferMs) + bufferMs,
    onEnded(handler) {
      const message = "The camera or the microphone was disconnected.";
      for (const track of stream.getTracks()) track.onended = () => handler(message);
    },
    close() {
      microphone?.close();
      stream.getTracks().forEach((track) => track.stop());
    },
  };
}

export async function openFile(file) {
  const video = newVideo({ src: URL.createObjectURL(file), loop: true });
  const message = `This browser cannot play ${file.name}. Try an MP4 or a WebM file.`;
  const close = () => {
    video.onerror = null;
    video.pause();
    URL.revokeObjectURL(video.src);
  };
  await new Promise((resolve, reject) => {
    video.onloadeddata = resolve;
    video.onerror = () => {
      close();
      reject(new Error(message));
    };
  });
  return {
    name: file.name,
    isCamera: false,
    video,
    soundIn: (context) => context.createMediaElementSource(video),
    latencyMs: () => 0,
    onEnded: (handler) => (video.onerror = () => handler(message)),
    close,
  };
}

function newVideo(properties) {
  return Object.assign(document.createElement("video"), { playsInline: true }, properties);
}

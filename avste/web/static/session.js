// One run of a source through the server: the audio graph, the frames and the connection.

export const CHANNELS = ["raw", "enhanced", "agent"];
const SWITCH_S = 0.005; // the time constant of a change in what is heard

export class Session {
  // `onMessage` gets the server's messages, and those of the worker and the worklet.
  constructor(about, source, onMessage) {
    Object.assign(this, { about, source, onMessage });
    this.context = new AudioContext({ sampleRate: about.sample_rate, latencyHint: 0 }); // the least
    this.link = new Worker("link.js");
    this.link.onmessage = ({ data }) => onMessage(data);
    this.input = new GainNode(this.context, { channelCount: 1, channelCountMode: "explicit" });
    this.outputs = CHANNELS.map((name) => new GainNode(this.context, { gain: name === "agent" ? 1 : 0 }));
  }

  async start() {
    const { about, context, source } = this;
    await context.audioWorklet.addModule("worklet.js");
    const processor = new AudioWorkletNode(context, "blocks", {
      numberOfOutputs: CHANNELS.length,
      outputChannelCount: CHANNELS.map(() => 1),
      processorOptions: { blockSamples: about.block_samples },
    });
    const { port1, port2 } = new MessageChannel();
    processor.port.postMessage(port1, [port1]);
    processor.port.onmessage = ({ data }) => this.onMessage({ type: "played", ...data });
    this.link.postMessage({ type: "start", about, audio: port2 }, [port2]);

    this.outputs.forEach((output, index) => processor.connect(output, index).connect(context.destination));
    this.voice = source.soundIn(context);
    this.voice.connect(this.input).connect(processor);
    await source.video.play();
    this.watchFrames();
  }

  watchFrames() {
    const { source } = this;
    this.frameRequest = source.video.requestVideoFrameCallback(async (_, frame) => {
      this.watchFrames();
      // The sound of this moment reaches the audio graph later by the microphone's latency.
      const takenMs = (frame.captureTime ?? frame.presentationTime) + source.latencyMs();
      const picture = await createImageBitmap(source.video);
      this.link.postMessage({ type: "frame", picture, wallMs: performance.timeOrigin + takenMs }, [picture]);
    });
  }

  listen(choice) {
    for (const name of ["raw", "enhanced"]) {
      const { gain } = this.outputs[CHANNELS.indexOf(name)];
      gain.setTargetAtTime(name === choice ? 1 : 0, this.context.currentTime, SWITCH_S);
    }
  }

  talk(choice) {
    this.link.postMessage({ type: "talk", on: choice !== "off", enhanced: choice === "enhanced" });
  }

  // As the browser reports it, for the microphone and the loudspeaker together.
  get deviceLatencyMs() {
    return this.source.latencyMs() + 1000 * (this.context.baseLatency + (this.context.outputLatency ?? 0));
  }

  close() {
    this.onMessage = () => {};
    this.link.onmessage = null;
    this.link.terminate();
    this.source.video.cancelVideoFrameCallback(this.frameRequest);
    this.source.close();
    this.context.close();
  }
}

// Runs before the page's own scripts, and listens to what goes in and what comes out.

window.probe = { answers: 0, late: 0 };

const getUserMedia = navigator.mediaDevices?.getUserMedia.bind(navigator.mediaDevices);
if (getUserMedia) {
  navigator.mediaDevices.getUserMedia = async (wanted) => (probe.stream = await getUserMedia(wanted));
}

const connect = AudioNode.prototype.connect;
AudioNode.prototype.connect = function (target, ...rest) {
  if (target instanceof AudioDestinationNode) {
    if (probe.output?.context !== this.context) probe.output = new AnalyserNode(this.context, { fftSize: 32768 });
    connect.call(this, probe.output);
  } else if (target instanceof AudioWorkletNode) {
    target.port.addEventListener("message", ({ data }) => {
      probe.answers++;
      probe.late += data.late;
    });
  }
  return connect.call(this, target, ...rest);
};

// The last 1.4 s that the page has played, and when their end leaves the loudspeaker.
probe.played = () => {
  const { context } = probe.output;
  const samples = new Float32Array(probe.output.fftSize);
  probe.output.getFloatTimeDomainData(samples);
  const { contextTime, performanceTime } = context.getOutputTimestamp();
  const end_ms = performanceTime + 1000 * (context.currentTime - contextTime);
  return { samples, rate: context.sampleRate, end_ms };
};

// The microphone's next seconds, and when their end arrived; then what was played meanwhile.
probe.both = async (seconds) => {
  const track = probe.stream.getAudioTracks()[0].clone();
  const reader = new MediaStreamTrackProcessor({ track, maxBufferSize: 1000 }).readable.getReader();
  const samples = [];
  let rate = 1;
  let startMs = Infinity; // by the piece that was least delayed on its way to this thread
  while (samples.length < seconds * rate) {
    const { value: piece } = await reader.read();
    const plane = new Float32Array(piece.numberOfFrames);
    piece.copyTo(plane, { planeIndex: 0, format: "f32-planar" });
    samples.push(...plane);
    rate = piece.sampleRate;
    startMs = Math.min(startMs, performance.now() - (1000 * samples.length) / rate);
    piece.close();
  }
  const played = probe.played();
  const shown = probe.shown();
  track.stop();
  const end_ms = startMs + (1000 * samples.length) / rate;
  return { heard: { samples, rate, end_ms }, played, shown };
};

// The page's own figure for its delay, and then that figure's parts.
probe.shown = () => [...document.querySelectorAll("#delay, #delay-parts b")].map((x) => parseInt(x.textContent));

// Far quicker for long arrays than Playwright's own encoding.
probe.json = (value) => JSON.stringify(value, (_, x) => (x instanceof Float32Array ? [...x] : x));

// Handed over only at the end, since that work would add to the delay.
probe.several = async ([count, seconds]) => {
  const probes = [];
  while (probes.length < count) probes.push(await probe.both(seconds));
  return probe.json(probes);
};

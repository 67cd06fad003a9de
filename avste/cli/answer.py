"""`avste duplex answer`."""

from argparse import Namespace

import avste
from avste.io.jobs import check_output


def run(arguments: Namespace) -> None:
    output, kept = arguments.output, [arguments.input]
    check_output(output, (".wav",), kept, arguments.overwrite)
    check_output(output.with_suffix(".json"), (".json",), kept, arguments.overwrite)
    from avste.codec.voice import load_voice
    from avste.dialogue.user_encoder import UserEncoder
    from avste.duplex.agent import Agent
    from avste.duplex.answer import answer
    from avste.live.recordings import Recording
    from avste.model.checkpoint import locate
    from avste.runtime.hardware import tune_process

    tune_process()
    agent = Agent(arguments.checkpoint, arguments.device)
    decoder = load_voice(arguments.voice and locate(arguments.voice), agent.device)
    user_encoder = UserEncoder(
        decoder, arguments.enhancer and avste.load(arguments.enhancer, agent.device)
    )
    turns = answer(agent, user_encoder, decoder, Recording(arguments.input), output)
    print("\n".join(turns) or "The agent said nothing.")
    print(f"Wrote {output} and {output.with_suffix('.json')}")

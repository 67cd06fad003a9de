"""One module per way in which a corpus lies on disk, each with `tasks(job) -> list[Task]`."""

LAYOUTS = {
    "avhubert": "AV-HuBERT's prepared layout: {train,valid,test}.tsv and .wrd",
    "audio": "a folder of noise or speech",
    "videos": "a folder of your own videos, of faces or of mouths",
    "grid": "GRID as published: .mpg files and .align files",
    "lrs3": "LRS3 as published: pretrain/, trainval/ and test/",
    "auto_avsr": "LRS3 as auto_avsr prepares it: labels/*.csv",
    "lrs3_parquet": "LRS3 mouths and audio in parquet files",
    "audioset": "AudioSet, as audio files with their lists or as parquet files",
    "seamless": "Seamless Interaction, unpacked",
}

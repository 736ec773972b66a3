from pathlib import Path

import click


@click.command("import")
@click.argument("source")
@click.option("--output", metavar="DIR", required=True, help="The model folder to make.")
@click.option(
    "--target-lang", metavar="TAG", help="For a multilingual Marian model: the language for untagged sources."
)
def import_(source: str, output: str, target_lang: str | None) -> None:
    """Bring in a pretrained GPT-2 or Marian (OPUS-MT) model: a folder, or a name on Hugging Face.

    \b
    s2s import distilbert/distilgpt2 --output gpt2
    s2s import Helsinki-NLP/opus-mt-en-de --output en-de
    """
    from seq2seq.interop.importing import import_model

    import_model(source, Path(output).expanduser(), target_lang)

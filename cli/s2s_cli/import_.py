from pathlib import Path

import click


@click.command("import")
@click.argument("source")
@click.option("--output", metavar="DIR", required=True, help="The model folder to make.")
@click.option("--source-lang", metavar="TAG", help="For T5: the language to translate from. It is English by default.")
@click.option(
    "--target-lang", metavar="TAG", help="For T5, or a multilingual Marian model: the language to translate into."
)
@click.option("--prefix", metavar="TEXT", help="For T5: the words before each source, such as 'summarize:'.")
def import_(source: str, output: str, source_lang: str | None, target_lang: str | None, prefix: str | None) -> None:
    """Bring in a pretrained T5, Marian (OPUS-MT) or GPT-2 model: a folder, or a name on Hugging Face.

    \b
    s2s import google-t5/t5-small --source-lang en --target-lang de --output t5
    s2s import Helsinki-NLP/opus-mt-en-de --output en-de
    s2s import distilbert/distilgpt2 --output gpt2
    """
    from seq2seq.interop.importing import import_model
    from seq2seq.interop.task_choice import TaskChoice

    import_model(source, Path(output).expanduser(), TaskChoice(source_lang, target_lang, prefix))

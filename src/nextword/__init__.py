"""GPT language models in one small package. Start with `nextword.load("gpt2")`."""

# Nothing is imported before it is used, so that the command is ready for Ctrl-C from its start.
lazy from nextword.api.chat import Chat, chat_prompt
lazy from nextword.api.comparison import Comparison, compare
lazy from nextword.api.evaluation import Evaluation, evaluate
lazy from nextword.api.generation import Generation, Stream
lazy from nextword.api.inspection import Info, Tokenized, export, info, tokenize
lazy from nextword.api.model import Model, load
lazy from nextword.api.prediction_files import predict_file
lazy from nextword.api.predictions import Prediction
lazy from nextword.api.scoring import Score
lazy from nextword.api.tokenizers import train_tokenizer
lazy from nextword.api.training import Finetuned, Pretrained, finetune, pretrain
lazy from nextword.decoding import Beam, Contrastive, Event, Exhaustive, Greedy, Sample, Speculative, Strategy
lazy from nextword.errors import NextwordError
lazy from nextword.server import serve
lazy from nextword.server.limits import Limits

__all__ = [
    "Beam",
    "Chat",
    "Comparison",
    "Contrastive",
    "Evaluation",
    "Event",
    "Exhaustive",
    "Finetuned",
    "Generation",
    "Greedy",
    "Info",
    "Limits",
    "Model",
    "NextwordError",
    "Prediction",
    "Pretrained",
    "Sample",
    "Score",
    "Speculative",
    "Strategy",
    "Stream",
    "Tokenized",
    "chat_prompt",
    "compare",
    "evaluate",
    "export",
    "finetune",
    "info",
    "load",
    "predict_file",
    "pretrain",
    "serve",
    "tokenize",
    "train_tokenizer",
]

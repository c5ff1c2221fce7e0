"""Files of the same kinds as the others, which show how Snug does on what it was not built for.

Only their first result says that. To measure it again, replace them with other models.
"""

from __future__ import annotations

from bench.corpus import optimum_files, published, pytorch, runtime_tools, scikit
from bench.corpus.optimum_files import BART, DECODING, GENERATION, TRANSLATION, Export
from bench.corpus.published import TEXTS, rapid_ocr
from bench.corpus.pytorch import DECODER, DYNAMO, ENCODER, IMAGE, SPEECH, TEXT, transformer
from bench.corpus.runtime_tools import derived

MODERN = ENCODER | {"num_hidden_layers": 2, "pad_token_id": 0}
MARIAN = BART | {"decoder_start_token_id": 0}
MERGED = optimum_files.only(optimum_files.encoder_decoder(64, 11), "decoder_model_merged")

*FROM_PYTORCH, REGNET = pytorch.files_of(
    [
        pytorch.detector("FCOS", 0.1),
        transformer("swinv2", IMAGE, pytorch.SWIN),
        transformer("wavlm", SPEECH, pytorch.WAV2VEC2, "ForCTC"),
        transformer("modernbert", TEXT, MODERN, exporters=[DYNAMO]),
        transformer("gemma2", TEXT, DECODER | {"head_dim": 64}, "ForCausalLM", [DYNAMO]),
        pytorch.Network("efficientnet", IMAGE, "timm_model", ["test_efficientnet_gn"]),
        pytorch.Network("regnet", IMAGE, "timm_model", ["regnety_002"]),
    ]
)
*FROM_OPTIMUM, ELECTRA = optimum_files.files_of(
    [
        Export("mistral", GENERATION, DECODER, {"model": DECODING}),
        Export("opt", GENERATION, ENCODER | {"ffn_dim": 1536}, {"model": DECODING}),
        Export("gptj", GENERATION, ENCODER | {"rotary_dim": 32}, {"model": DECODING}),
        Export("marian", TRANSLATION, MARIAN, MERGED),
        Export("electra", "token-classification", ENCODER, {"model": TEXTS}),
    ]
)
FILES = [
    published.piper("en_US-john-medium"),
    *rapid_ocr("rapidocr-onnxruntime")[:2],
    *FROM_PYTORCH,
    *FROM_OPTIMUM,
    derived("fused", ELECTRA, runtime_tools.fused("bert")),
    derived("qlinear", REGNET, runtime_tools.static("QOperator"), rounds_activations=True),
    runtime_tools.genai("phi3", "int4", DECODER),
    scikit.fitted("extra-trees", "ensemble.ExtraTreesClassifier"),
    scikit.fitted("histogram-boosting", "ensemble.HistGradientBoostingRegressor"),
    scikit.fitted("nu-svc", "preprocessing.RobustScaler", "svm.NuSVC", classes=2),
    scikit.fitted("sgd", "preprocessing.PolynomialFeatures", "linear_model.SGDClassifier"),
]

// The table of commands, and the help that is made from it.
#include "cli/commands.h"

#include <stdio.h>

const Command all_commands[] = {
    {"compile", SNUG_COMMAND_COMPILE, command_compile, "MODEL -o OUT [options]",
     "Make an executable, a C library, or a folder of sources",
     "  snug compile model.snug --weights model.safetensors -o model\n"
     "  snug compile model.snug --weights w.npz --memory-budget 256MiB --cpu x86-64-v3 -o model\n"
     "  snug compile model.snug --weights w.npz --target cuda --arch sm_90 -o model\n"
     "  snug compile model.snug --weights w.npz --emit lib -o out/model\n"},
    {"run", SNUG_COMMAND_RUN, command_execute,
     "MODEL [NAME=FILE | NAME=LITERAL | FILE]... [options]",
     "Compile into the cache, and call an entry once or on a file of examples",
     "  snug run model.snug 'x=[[1, 2], [3, 4]]'\n"
     "  snug run model.onnx x=x.npy\n"
     "  snug run model.snug --weights w.safetensors x=x.npy -o outputs.npz\n"
     "  snug run model.snug --weights w.npz --data test.npz --bucket 1 -o outputs.npz\n"
     "  snug run model.snug --entry step inputs.npz --load old.safetensors --save "
     "new.safetensors\n"},
    {"bench", SNUG_COMMAND_BENCH, command_execute, "MODEL [inputs] [options]",
     "Compile into the cache, and time an entry on given or random inputs",
     "  snug bench model.snug --random-weights\n"
     "  snug bench model.snug --weights w.npz --dim B=8 --seconds 5 --profile\n"},
    {"train", SNUG_COMMAND_TRAIN, command_execute, "MODEL --data FILE [options]",
     "Compile into the cache, and call the entry `train` on batches",
     "  snug train model.snug --data train.npz --valid valid.npz --epochs 10 --checkpoint run\n"
     "  snug run model.snug --weights run --entry predict x=x.npy\n"},
    {"finetune", SNUG_COMMAND_FINETUNE, command_finetune,
     "MODEL --data FILE --rate R -o DIR [options]",
     "Compile into the cache, train on text, and write an adapter or a model",
     "  snug finetune folder --data chats.jsonl --lora 8 --rate 2e-4 --epochs 3 -o adapter\n"
     "  snug finetune model.gguf --data book.txt --lora 8 --rate 2e-4 --memory-budget 2G -o "
     "adapter\n"
     "  snug finetune folder --data train.jsonl --valid valid.jsonl --rate 2e-5 -o tuned\n"},
    {"generate", SNUG_COMMAND_GENERATE, command_execute, "MODEL [TEXT] [options]",
     "Compile into the cache, and continue a text or answer it",
     "  snug generate folder 'Once upon a time' --max-tokens 100 --temperature 0.8\n"
     "  snug generate model.gguf --chat --memory-budget 1G\n"},
    {"transcribe", SNUG_COMMAND_TRANSCRIBE, command_execute, "MODEL FILE [options]",
     "Compile into the cache, and print the text of a WAV file",
     "  snug transcribe folder talk.wav\n"
     "  snug transcribe folder talk.wav --language de --task translate --json\n"},
    {"embed", SNUG_COMMAND_EMBED, command_execute, "MODEL [FILE] -o OUT.npy [options]",
     "Compile into the cache, and save a vector for each line",
     "  snug embed folder lines.txt -o vectors.npy\n"},
    {"classify", SNUG_COMMAND_CLASSIFY, command_execute, "MODEL [FILE] [options]",
     "Compile into the cache, and label or score each line, or pair",
     "  snug classify folder reviews.txt --json\n"
     "  snug classify reranker pairs.tsv -o scores.npy\n"},
    {"plan", SNUG_COMMAND_PLAN, command_plan, "MODEL [options]",
     "Show the memory plan; needs no weights and no C compiler",
     "  snug plan model.snug\n"
     "  snug plan model.snug --max-dim B=4096 --memory-budget 1G --json\n"
     "  snug plan model.snug --html plan.html\n"
     "  snug plan model.snug --sweep\n"
     "  snug plan model.snug --largest B --memory-budget 1G\n"},
    {"ir", SNUG_COMMAND_IR, command_ir, "MODEL [options]",
     "Print the graph or the program after a pass",
     "  snug ir model.snug\n"
     "  snug ir model.snug --after all\n"
     "  snug ir model.snug --after fuse --format dot | dot -Tsvg > model.svg\n"
     "  snug ir --list-passes\n"},
    {"verify", SNUG_COMMAND_VERIFY, command_verify, "MODEL [inputs] [options]",
     "Compare each pass and the compiled program with the interpreter",
     "  snug verify model.snug --random-weights\n"
     "  snug verify model.snug --weights w.npz --entry predict x=x.npy\n"},
    {"check", SNUG_COMMAND_CHECK, command_check, "MODEL [options]",
     "Report errors, and nothing else",
     "  snug check model.snug\n"
     "  snug check model.snug --weights model.safetensors\n"},
    {"import", SNUG_COMMAND_IMPORT, command_import, "MODEL -o MODEL.snug [options]",
     "Write an ONNX or a downloaded model as source",
     "  snug import model.onnx -o model.snug\n"
     "  snug import model.onnx -o model.snug --max-dim batch=16 --shape x=batchx3x224x224\n"
     "  snug import folder -o model.snug\n"},
    {"dataset", SNUG_COMMAND_DATASET, command_dataset, "TEXT | NAME=TEXT... -o DATA [options]",
     "Turn text and sound into training data, or ids back into text",
     "  snug dataset book.txt --window 33 -o book.safetensors --valid held_out.safetensors\n"
     "  snug dataset train.txt --by words --begin '<s>' --end '</s>' -o train.npz\n"
     "  snug dataset valid.txt --vocabulary train.vocabulary.json -o valid.npz\n"
     "  snug dataset source=train.de target=train.en --by words --end '</s>' -o pairs.npz\n"
     "  snug dataset --audio speech=wavs.txt labels=said.txt --reserve '<blank>' -o speech.npz\n"
     "  snug dataset train.txt --tokenizer SmolLM2-135M -o train.npz\n"
     "  snug dataset sample.npy --vocabulary train.vocabulary.json --decode\n"},
    {0},
};

const char *help_for_snug(Context *context) {
  Text text = text_new(context);
  text_append(&text, "Snug compiles a tensor program ahead of time. If it compiles, it fits.\n\n"
                     "Usage: snug COMMAND MODEL [options]\n\n"
                     "Commands:\n");
  for (const Command *command = all_commands; command->name; command++) {
    text_format(&text, "  %-12s%s\n", command->name, command->summary);
  }
  text_append(
      &text,
      "\nExamples:\n"
      "  snug plan model.snug\n"
      "  snug bench model.snug --random-weights\n"
      "  snug compile model.snug --weights model.safetensors -o model\n"
      "  ./model run x=x.npy -o outputs.npz\n\n"
      "'snug COMMAND --help' lists a command's options; 'snug --version' gives the version.\n"
      "Exit status: 0 done, 1 bad model or data, 2 bad usage, 3 does not fit.\n");
  return text_string(&text);
}

static void print_options(const char *heading, SnugCommand kind, bool shared) {
  for (const SnugOption *option = snug_options; option->name; option++) {
    if (option->help && (option->commands & kind) && option_is_shared(option) == shared) {
      fputs(heading, stdout);
      heading = "";
      snug_print_option(option);
    }
  }
}

void print_command_help(const Command *command) {
  printf("%s.\n\nUsage: snug %s %s\n\nExamples:\n%s", command->summary, command->name,
         command->usage, command->examples);
  print_options("\nOptions:\n", command->kind, false);
  print_options("\nShared options:\n", command->kind, true);
}

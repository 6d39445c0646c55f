# find_package(torchlink): the targets torchlink::app, torchlink::extension and torchlink::plugin.
#
#   torchlink_TORCH    the torch to use, as for `torchlink --torch`; default: the active one
#   torchlink_DEVICE   `cpu` leaves a CUDA build's GPU libraries out
#
# The targets are written by `torchlink flags --format cmake`, which this file runs.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(torchlink_FOUND FALSE)
  set(torchlink_NOT_FOUND_MESSAGE "torchlink needs CMake 3.21 or later")
  return()
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

# Copies torch's DLLs beside a program after each build. It does nothing on other platforms.
function(torchlink_copy_dlls target)
  get_property(dlls GLOBAL PROPERTY _torchlink_dlls)
  if(dlls)
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
      COMMAND "${CMAKE_COMMAND}" -E copy_if_different ${dlls} "$<TARGET_FILE_DIR:${target}>")
  endif()
endfunction()

# Links a static libtorch into a program, or a private one into a shared library or module.
#
#   torchlink_link_static(target [MODELS file...] [EXPORTS name...]
#                         [ARCHIVES target-or-file...] [OPTIONS word...])
#
# `torchlink static --from-shared` becomes the target's linker launcher. So it gets the link command
# as CMake has worked it out, with every object and library, and no other target is changed.
function(torchlink_link_static target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "MODELS;EXPORTS;ARCHIVES;OPTIONS")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "torchlink_link_static: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
    message(FATAL_ERROR "torchlink_link_static: ${target} is never linked; "
      "name the program, shared library or module that uses it")
  elseif(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_GENERATOR MATCHES "Ninja|Makefiles")
    message(FATAL_ERROR "torchlink_link_static works on x86-64 Linux, with Ninja or Makefiles")
  endif()
  get_property(is_repeated TARGET ${target} PROPERTY _torchlink_launcher SET)
  if(is_repeated)
    message(FATAL_ERROR "torchlink_link_static: call it once for ${target}")
  endif()

  # Unlike `flags`, this needs torchlink's own dependencies, and so its own command.
  find_program(torchlink_COMMAND torchlink REQUIRED
    HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../../../../bin")
  get_property(torch GLOBAL PROPERTY _torchlink_torch)
  set(launcher "${torchlink_COMMAND}" static --from-shared --cmake "--torch=${torch}"
    "--output=${CMAKE_CURRENT_BINARY_DIR}/${target}-libtorch")
  if(CMAKE_CXX_COMPILER)
    string(REPLACE "'" "'\\''" compiler "${CMAKE_CXX_COMPILER}")
    list(PREPEND launcher "${CMAKE_COMMAND}" -E env "CXX='${compiler}'")
  endif()
  foreach(model IN LISTS given_MODELS)
    get_filename_component(model "${model}" ABSOLUTE)
    list(APPEND launcher "--model=${model}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${model}")
  endforeach()
  list(TRANSFORM given_EXPORTS PREPEND "--export=")
  set_property(TARGET ${target} PROPERTY _torchlink_launcher
    ${launcher} ${given_EXPORTS} ${given_OPTIONS} --link)

  # Properties, since a target may use only one of the two signatures of target_link_libraries.
  foreach(archive IN LISTS given_ARCHIVES)
    if(TARGET "${archive}")
      set(file "$<TARGET_FILE:${archive}>")
    else()
      get_filename_component(archive "${archive}" ABSOLUTE)
      set(file "${archive}")
    endif()
    set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES "${archive}")
    set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS "--torchlink-archive=${file}")
  endforeach()
  torchlink_use_headers(${target})
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _torchlink_finish_static [[${target}]])")
endfunction()

# Runs at the end of the directory, when the target has its libraries and any launcher of its own.
function(_torchlink_finish_static target)
  get_target_property(launcher ${target} _torchlink_launcher)
  foreach(language C CXX)
    get_property(own TARGET ${target} PROPERTY ${language}_LINKER_LAUNCHER)
    set_property(TARGET ${target} PROPERTY ${language}_LINKER_LAUNCHER ${launcher} ${own})
  endforeach()
  # Other languages have no linker launcher.
  get_property(language TARGET ${target} PROPERTY LINKER_LANGUAGE)
  get_property(enabled GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT language AND "CXX" IN_LIST enabled)
    set_property(TARGET ${target} PROPERTY LINKER_LANGUAGE CXX)
  elseif(NOT language AND "C" IN_LIST enabled)
    set_property(TARGET ${target} PROPERTY LINKER_LANGUAGE C)
  elseif(NOT language MATCHES "^(C|CXX)$")
    message(FATAL_ERROR "torchlink_link_static: ${target} must be linked as C++ or C; "
      "enable the language CXX, and leave its LINKER_LANGUAGE unset")
  endif()

  # Those who link a shared library must not get the shared libtorch through it.
  get_property(items TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  set(kept "")
  foreach(item IN LISTS items)
    _torchlink_leads_to_torch("${item}" is_torch)
    if(NOT is_torch)
      list(APPEND kept "${item}")
    elseif(TARGET "${item}")
      foreach(name COMPILE_DEFINITIONS COMPILE_FEATURES COMPILE_OPTIONS INCLUDE_DIRECTORIES)
        set_property(TARGET ${target} APPEND PROPERTY INTERFACE_${name}
          "$<BUILD_INTERFACE:$<TARGET_PROPERTY:${item},INTERFACE_${name}>>")
      endforeach()
    endif()
  endforeach()
  if(NOT "${kept}" STREQUAL "${items}")
    set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES "${kept}")
  endif()
endfunction()

# Whether linking this item would bring the shared libtorch.
function(_torchlink_leads_to_torch item result)
  set(${result} FALSE PARENT_SCOPE)
  set(name "(torch|torch_cpu|torch_cuda|c10|c10_cuda)")
  set(waiting "${item}")
  set(seen "")
  while(NOT waiting STREQUAL "")
    list(POP_FRONT waiting item)
    string(REGEX REPLACE "^\\$<(LINK_ONLY|BUILD_INTERFACE):(.*)>$" "\\2" item "${item}")
    if(item MATCHES "^(-l)?${name}(_library)?$|^/.*/lib${name}\\.so$|^torchlink::")
      set(${result} TRUE PARENT_SCOPE)
      return()
    elseif(TARGET "${item}" AND NOT item IN_LIST seen)
      list(APPEND seen "${item}")
      get_property(more TARGET "${item}" PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND waiting ${more})
    endif()
  endwhile()
endfunction()

# Compiles a target against torch, and links nothing.
function(torchlink_use_headers target)
  foreach(name COMPILE_FEATURES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${target} APPEND PROPERTY ${name}
      "$<TARGET_PROPERTY:torchlink::app,INTERFACE_${name}>")
  endforeach()
  get_target_property(folders torchlink::app INTERFACE_INCLUDE_DIRECTORIES)
  target_include_directories(${target} SYSTEM PRIVATE ${folders})
endfunction()

# An interpreter that can run torchlink: its own if that can be found, but any recent one will do.
function(_torchlink_interpreter result)
  set(site "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../..")
  set(folders "${site}/../../../bin" "${site}/../../Scripts" "${site}/../..")
  file(TO_CMAKE_PATH "$ENV{PATH}" path)
  foreach(folder IN LISTS path)
    if(EXISTS "${folder}/torchlink")
      get_filename_component(command "${folder}/torchlink" REALPATH)
      get_filename_component(folder "${command}" DIRECTORY)
      list(APPEND folders "${folder}")
    endif()
  endforeach()
  set(candidates "")
  foreach(folder IN LISTS folders path)
    list(APPEND candidates "${folder}/python3" "${folder}/python.exe")
  endforeach()
  foreach(python IN LISTS Python_EXECUTABLE Python3_EXECUTABLE candidates)
    if(EXISTS "${python}")
      get_filename_component(python "${python}" ABSOLUTE)
      execute_process(COMMAND "${python}" -I -c "import sys; sys.exit(sys.version_info < (3, 11))"
        RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
      if(status EQUAL 0)
        set(${result} "${python}" PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

# The torch that the project's own Python would import. In an isolated build of a wheel, only
# that interpreter knows where the build's packages are. Nothing of torch is run.
function(_torchlink_torch_of_python result)
  set(code "import importlib.util as u; print(u.find_spec('torch').origin)")
  foreach(python IN LISTS Python_EXECUTABLE Python3_EXECUTABLE)
    execute_process(COMMAND "${python}" -X utf8 -c "${code}" ENCODING UTF-8
      OUTPUT_VARIABLE origin OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    if(EXISTS "${origin}")
      get_filename_component(folder "${origin}" DIRECTORY)
      set(${result} "${folder}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Sets `code` to the CMake code of the targets, and `messages` to notes or to the reason for none.
function(_torchlink_ask code messages)
  set(interpreter "")
  _torchlink_interpreter(interpreter)
  if(NOT interpreter)
    set(${code} "" PARENT_SCOPE)
    set(${messages} "torchlink needs Python 3.11 or later on PATH" PARENT_SCOPE)
    return()
  endif()
  set(torch "${torchlink_TORCH}")
  if(NOT torch AND Torch_FOUND)
    set(torch "${TORCH_INSTALL_PREFIX}")
  endif()
  if(NOT torch)
    _torchlink_torch_of_python(torch)
  endif()
  set(device "")
  if(torchlink_DEVICE)
    set(device "--device=${torchlink_DEVICE}")
  endif()
  execute_process(
    COMMAND "${interpreter}" -I -X utf8 -c
      "import sys; sys.path.insert(0, sys.argv.pop(1)); from torchlink.cli.main import run; run()"
      "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." flags --format=cmake "--torch=${torch}" ${device}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" ENCODING UTF-8
    OUTPUT_VARIABLE output ERROR_VARIABLE errors ERROR_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "--torch PATH" "-Dtorchlink_TORCH=PATH" errors "${errors}")
  set(${code} "${output}" PARENT_SCOPE)
  set(${messages} "${errors}" PARENT_SCOPE)
endfunction()

set(torchlink_TORCH "" CACHE PATH "The torch to build against; empty for the active one")
set(torchlink_DEVICE "" CACHE STRING "cpu or cuda; empty for all that this torch has")

_torchlink_ask(_torchlink_code _torchlink_messages)
if(_torchlink_code)
  cmake_language(EVAL CODE "${_torchlink_code}")
  set_property(GLOBAL PROPERTY _torchlink_torch "${torchlink_TORCH_ROOT}")
  # A later run, from a shell with another environment, must not switch torch under the build.
  # The environment in which a wheel is built does not outlive the run.
  if(NOT torchlink_TORCH AND NOT SKBUILD)
    set_property(CACHE torchlink_TORCH PROPERTY VALUE "${torchlink_TORCH_ROOT}")
  endif()
  if(NOT torchlink_FIND_QUIETLY)
    message(STATUS "torchlink: torch ${torchlink_TORCH_VERSION} in ${torchlink_TORCH_ROOT}")
    if(_torchlink_messages)
      message(STATUS "${_torchlink_messages}")
    endif()
  endif()
else()
  set(torchlink_FOUND FALSE)
  set(torchlink_NOT_FOUND_MESSAGE "${_torchlink_messages}")
endif()
unset(_torchlink_code)
unset(_torchlink_messages)

cmake_policy(POP)
